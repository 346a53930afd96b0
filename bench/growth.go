package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

func onPostgres(run func(f *field)) {
	server := startServer(testdb.Postgres, "max_wal_size=8GB")
	defer server.Stop()
	f := pgxField(must(server.CreateDatabase(background)))
	defer f.close()
	run(f)
}

// Records expire at 1,000 a second, which is about the rate at which each table gains them.
const fill = `INSERT INTO %s (call_key, scope, service, method, token, fingerprint, reply, created, expires)
	SELECT convert_to('sf-' || lpad(i::text, 19, '0') || '-' || left(md5(i::text), 13), 'UTF8'), '', 'Ledger', 'Post', i,
		'\x01' || sha256(int8send(i)), convert_to(repeat('r', 45), 'UTF8'), now(), now() + i * interval '1 millisecond'
	FROM generate_series(1::bigint, $1) AS i`

func measureGrowth() {
	onPostgres(func(f *field) {
		sizes := []int{*manyRecords, *manyRecords / 10}
		tables := []string{"large", "small"}
		stores, trials, purged := make([]*pgxstore.Store, 2), make([]trial, 2), make([]atomic.Int64, 2)
		for i, table := range tables {
			stores[i] = f.pgxStore(pgxstore.WithTable(table), pgxstore.WithPurgeInterval(0))
			must(f.pool().Exec(background, fmt.Sprintf(fill, table), sizes[i]))
			must(f.pool().Exec(background, "VACUUM ANALYZE "+table))
		}
		must(f.pool().Exec(background, "CHECKPOINT"))
		for i, store := range stores {
			must(store.Purge(background))
			sizes[i] = f.number("SELECT count(*) FROM " + tables[i])
		}
		for i, store := range stores {
			// Purging within a table's own rounds charges the cost to that table.
			post, calls := f.throughPgxStore(store), new(atomic.Int64)
			trials[i] = throughput(8, poster(func(ctx context.Context, key string, entry Entry) (Receipt, error) {
				if calls.Add(1)%200 == 0 {
					purged[i].Add(must(store.Purge(ctx)))
				}
				return post(ctx, key, entry)
			}).calls(0))
		}
		rates := interleave(trials...)
		header("Records at the start", "Calls/s", "Of the smaller", "Purged meanwhile")
		for i, size := range sizes {
			row(fmt.Sprint(size), rates[i].rate(), rates[i].over(rates[1]).String(), fmt.Sprint(purged[i].Load()))
		}
	})
}

// measureStorage makes real calls and does not vacuum, so that dead rows count.
func measureStorage() {
	onPostgres(func(f *field) {
		fillUp := throughput(8, f.poster(withIdemgen).calls(0))
		records := 0
		for ; records < *manyRecords/40; records = f.number("SELECT count(*) FROM idem_records") {
			fillUp()
		}
		table, indexes := f.number("SELECT pg_table_size('idem_records')"), f.number("SELECT pg_indexes_size('idem_records')")
		reply := len(must(json.Marshal(receiptFor(Entry{Account: accounts / 2}))))
		header("Records", "Table bytes each", "Index bytes each", "Reply bytes", "Beyond the reply")
		row(fmt.Sprint(records), fmt.Sprint(table/records), fmt.Sprint(indexes/records), fmt.Sprint(reply), fmt.Sprint((table+indexes)/records-reply))
	})
}
