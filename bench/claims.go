package main

// This file tests the two claims that the design rests on.

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
)

// measureRetries asks up to what share of retries inserting first is the better order.
func measureRetries() {
	onPostgres(func(f *field) {
		header("Retries", "Look up first, calls/s", "Insert first by hand, over it", "idemgen, over it")
		for _, share := range []float64{0, 0.01, 0.10, 0.50} {
			var trials []trial
			for _, name := range []string{lookUpFirst, byHand, withIdemgen} {
				trials = append(trials, throughput(8, f.poster(name).calls(share)))
			}
			rates := interleave(trials...)
			row(fmt.Sprintf("%.0f%%", 100*share), rates[0].rate(), rates[1].over(rates[0]).String(), rates[2].over(rates[0]).String())
		}
	})
}

// measureKeyOrder fills a table with each kind of key, in turns. Both kinds have 36 bytes.
func measureKeyOrder() {
	header("Database", "Keys", "Rows/s at the end", "Over UUID v4", "Index MB")
	compareKeyOrder(startServer(testdb.Postgres, "shared_buffers=32MB"), "PostgreSQL", "bytea", "ANALYZE %s",
		"SELECT pg_indexes_size('%s')")
	compareKeyOrder(startServer(testdb.MariaDB, "innodb_buffer_pool_size=32M"), "MariaDB", "VARBINARY(255)", "ANALYZE TABLE %s",
		"SELECT data_length FROM information_schema.tables WHERE table_name = '%s'")
}

func compareKeyOrder(server *testdb.Server, product, keyType, analyze, indexBytes string) {
	defer server.Stop()
	db := openSQL(must(server.CreateDatabase(background)))
	defer func() { check(db.Close()) }()

	names, tables := []string{"default", "UUID v4"}, []string{"ordered_keys", "random_keys"}
	sources := []func() string{idem.NewKey, uuid.NewString}
	const perStatement, perRound = 1000, 10_000
	var trials []trial
	for i, table := range tables {
		must(db.Exec(fmt.Sprintf("CREATE TABLE %s (call_key %s PRIMARY KEY)", table, keyType)))
		trials = append(trials, func() float64 {
			var spent time.Duration
			for range perRound / perStatement {
				spent += insertKeys(db, table, perStatement, sources[i])
			}
			return perRound / spent.Seconds()
		})
	}
	for range *manyRecords/perRound - *rounds - 1 {
		for _, fill := range trials {
			fill()
		}
	}
	rates := interleave(trials...)
	for i, table := range tables {
		var size int
		must(db.Exec(fmt.Sprintf(analyze, table)))
		check(db.QueryRow(fmt.Sprintf(indexBytes, table)).Scan(&size))
		row(product, names[i], rates[i].rate(), rates[i].over(rates[1]).String(), fmt.Sprint(size/1e6))
	}
}

func insertKeys(db *sql.DB, table string, count int, newKey func() string) time.Duration {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = newKey()
	}
	statement := "INSERT INTO " + table + " VALUES ('" + strings.Join(keys, "'), ('") + "')"
	start := time.Now()
	must(db.Exec(statement))
	return time.Since(start)
}
