// Package testdb runs throwaway database servers on loopback, for tests and for
// the soak and benchmark programs. Servers stop and their files are removed when
// the process that started them ends, however it ends, so no TestMain is needed.
//
// Importing it registers the database/sql drivers "pgx" and "mysql".
package testdb

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"testing"
)

// New returns an empty database on the server that all tests of this binary
// share, or on the one that the engine's DSN variable names. Redis has no
// databases to spare: there, tests keep apart by using Name as a key prefix.
func New(tb testing.TB, engine *Engine) Database {
	tb.Helper()
	admin, err := engine.shared()
	Check(tb, err)
	db, err := admin.create(tb.Context())
	Check(tb, err)
	// A throwaway server takes its databases with it.
	if os.Getenv(engine.dsnVariable) != "" {
		tb.Cleanup(func() { Check(tb, admin.drop(context.Background(), db.Name)) })
	}
	return db
}

// NewServer starts a server for one test, which may kill or reconfigure it.
func NewServer(tb testing.TB, engine *Engine, options Options) *Server {
	tb.Helper()
	server, err := Start(tb.Context(), engine, options)
	Check(tb, err)
	tb.Cleanup(server.Stop)
	return server
}

// Check ends the test if err is not nil. A server that is not installed skips
// the test, unless IDEMGEN_REQUIRE_SERVERS is 1.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("IDEMGEN_REQUIRE_SERVERS") != "1" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Open returns a pool for a SQL database, closed when the test ends.
func (d Database) Open(tb testing.TB) *sql.DB {
	tb.Helper()
	db, err := sql.Open(d.Driver, d.DSN)
	Check(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// Proxied returns the database as reached through a new proxy, which is closed
// when the test ends.
func (d Database) Proxied(tb testing.TB) (Database, *Proxy) {
	tb.Helper()
	proxy, err := StartProxy(d.Addr)
	Check(tb, err)
	tb.Cleanup(proxy.Close)
	return d.Via(proxy.Addr()), proxy
}

// Share starts the server that [New] uses, and names it in the engine's DSN variable,
// so that child processes use it too.
func (e *Engine) Share() error {
	admin, err := e.shared()
	if err != nil {
		return err
	}
	return os.Setenv(e.dsnVariable, admin.DSN)
}

func (e *Engine) shared() (Database, error) {
	e.once.Do(func() {
		if dsn := os.Getenv(e.dsnVariable); dsn != "" {
			e.admin, e.err = parse(e.driver, dsn)
			return
		}
		var server *Server
		if server, e.err = Start(context.Background(), e, Options{}); e.err == nil {
			e.admin = server.Admin()
		}
	})
	return e.admin, e.err
}
