package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
)

const idemgenReplay = "idemgen, a replay"

var callerCounts = []int{8, 1}

func startServer(engine *testdb.Engine, settings ...string) *testdb.Server {
	return must(testdb.Start(background, engine, testdb.Options{Durable: true, Settings: settings}))
}

// workloads has one for each contender, and last the replays of idemgen.
func (f *field) workloads() (names []string, workloads []workload) {
	for _, c := range f.contenders {
		names, workloads = append(names, c.name), append(workloads, c.post.calls(0))
	}
	return append(names, idemgenReplay), append(workloads, f.poster(withIdemgen).calls(1))
}

// compare prints the throughputs, and returns the shares of no dedupe for each caller count.
func (f *field) compare() (shares [][]series) {
	names, workloads := f.workloads()
	for _, callers := range callerCounts {
		trials, meters := make([]trial, len(workloads)), make([]cpuMeter, len(workloads))
		for i, work := range workloads {
			trials[i] = meters[i].watch(throughput(callers, work))
		}
		rates := interleave(trials...)
		header("Callers: "+strconv.Itoa(callers), "Calls/s", "Of no dedupe", "idemgen over it", "CPU µs: client + server")
		shares = append(shares, nil)
		for i, name := range names {
			share := rates[i].over(rates[f.index(noDedupe)])
			shares[len(shares)-1] = append(shares[len(shares)-1], share)
			row(name, rates[i].rate(), share.String(), rates[f.index(withIdemgen)].over(rates[i]).String(), meters[i].String())
		}
	}
	return shares
}

// compareOnServer also counts what each call costs, on a second server behind a proxy.
func compareOnServer(engine *testdb.Engine, open func(testdb.Database) *field, commitCounter func(testdb.Database) func() int,
	countingSettings ...string,
) (*field, [][]series) {
	server := startServer(engine)
	timed := open(must(server.CreateDatabase(background)))
	shares := timed.compare()
	timed.close()
	server.Stop()

	server = startServer(engine, countingSettings...)
	defer server.Stop()
	database, proxy := must(server.CreateDatabase(background)), must(testdb.StartProxy(server.Addr()))
	defer proxy.Close()
	counted := open(database.Via(proxy.Addr()))
	defer counted.close()
	commits := commitCounter(database)
	header("Per call", "Commits", "Round trips", "Allocations")
	names, workloads := counted.workloads()
	for i, name := range names {
		row(slices.Insert(perCall(workloads[i], commits, proxy.RoundTrips, allocations), 0, name)...)
	}
	return timed, shares
}

// postgresCommits counts the commit records in the write-ahead log.
func postgresCommits(d testdb.Database) func() int {
	db := openSQL(d)
	must(db.Exec(`CREATE EXTENSION pg_walinspect`))
	var start string
	check(db.QueryRow(`SELECT pg_current_wal_flush_lsn()::text`).Scan(&start))
	must(db.Exec(`CREATE TABLE so_that_the_log_has_a_record ()`))
	return func() (n int) {
		check(db.QueryRow(`SELECT count(*) FROM pg_get_wal_records_info($1::text::pg_lsn, pg_current_wal_flush_lsn())
			WHERE record_type = 'COMMIT'`, start).Scan(&n))
		return n
	}
}

// mariaDBCommits counts the transactions in the binary log.
func mariaDBCommits(d testdb.Database) func() int {
	db := openSQL(d)
	return func() (n int) {
		check(db.QueryRow(`SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'BINLOG_COMMITS'`).Scan(&n))
		return n
	}
}

func measurePgx() {
	f, shares := compareOnServer(testdb.Postgres, func(d testdb.Database) *field { return pgxField(d).withDBOS() }, postgresCommits)
	if *chartPath != "" {
		check(os.WriteFile(*chartPath, drawChart(f, shares), 0o644))
	}
}

func measureSQLPostgres() { compareOnServer(testdb.Postgres, sqlField, postgresCommits) }

func measureSQLMariaDB() { compareOnServer(testdb.MariaDB, sqlField, mariaDBCommits, "log_bin=binlog") }

func inScratchFolder(run func(folder string)) {
	folder := must(os.MkdirTemp("", "idemgen-bench"))
	defer func() { check(os.RemoveAll(folder)) }()
	run(folder)
}

func measureSQLite() {
	inScratchFolder(func(folder string) {
		f := sqliteField(filepath.Join(folder, "bench.db"))
		defer f.close()
		f.compare()
		header("Per call", "Allocations")
		names, workloads := f.workloads()
		for i, name := range names {
			row(name, perCall(workloads[i], allocations)[0])
		}
	})
}

func measureRedis() {
	server := startServer(testdb.Redis)
	defer server.Stop()
	proxy := must(testdb.StartProxy(server.Addr()))
	defer proxy.Close()
	leased := &idem.Method[Entry, Receipt]{Service: "Ledger", Name: "Post", Dedupe: idem.Dedupe{Mode: idem.ModeLease}}
	through := func(addr string) poster {
		store := redisstore.New(redis.NewClient(&redis.Options{Addr: addr}))
		wrapper := must(idem.NewServer(store, idem.Unscoped, []idem.Handler{leased.Handler(noWork)}))
		return func(ctx context.Context, key string, entry Entry) (Receipt, error) {
			return leased.Call(idem.ContextWithKey(ctx, key), wrapper, entry)
		}
	}
	direct, counted := through(server.Addr()), through(proxy.Addr())
	rates := interleave(throughput(8, direct.calls(0)), throughput(8, direct.calls(1)))
	header("Callers: 8", "Calls/s", "Of a first call", "Round trips")
	for i, name := range []string{"first call", "replay"} {
		row(name, rates[i].rate(), fmt.Sprint(rates[i].over(rates[0])), perCall(counted.calls(float64(i)), proxy.RoundTrips)[0])
	}
}
