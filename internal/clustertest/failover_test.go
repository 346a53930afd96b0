//go:build cluster

package clustertest

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
)

// TestPostgresFailover promotes a synchronous standby while a fleet is at work. Every
// answer that anyone was given must hold on the new primary.
func TestPostgresFailover(t *testing.T) {
	const timeout = 2 * time.Second
	for name, loseThePrimary := range map[string]func(t *testing.T, primary, standby *testdb.Server) error{
		"Killed": func(_ *testing.T, primary, _ *testdb.Server) error {
			primary.Kill()
			return nil
		},
		// The primary's last commits outlast the store's timeout, and never reach the standby.
		"CutOffThenKilled": func(t *testing.T, primary, standby *testdb.Server) error {
			standby.Shutdown()
			time.Sleep(3 * timeout)
			primary.Kill()
			return standby.Restart(t.Context())
		},
		// The old primary keeps its sessions, and takes no more writes.
		"Demoted": func(t *testing.T, primary, _ *testdb.Server) error {
			admin := primary.Admin().Open(t)
			if _, err := admin.ExecContext(t.Context(), "ALTER SYSTEM SET default_transaction_read_only = on"); err != nil {
				return err
			}
			_, err := admin.ExecContext(t.Context(), "SELECT pg_reload_conf()")
			time.Sleep(timeout / 4) // Calls meet a cluster with no primary.
			return err
		},
	} {
		for _, store := range []string{"pgxstore", "sqlstore.Postgres"} {
			t.Run(name+"/"+store, func(t *testing.T) {
				primary, standby := testdb.NewPostgresPair(t, true)
				db := createDatabase(t, primary)
				db.DSN = strings.Replace(db.DSN, db.Addr, db.Addr+","+standby.Addr(), 1) + "&target_session_attrs=read-write"
				ledger := db.Open(t)
				ledger.SetMaxIdleConns(0) // Each statement finds the primary anew.
				both := target{Store: store, DSN: db.DSN, Timeout: timeout}
				startFleet(t, []*sql.DB{ledger}, both, both, both).exerciseThrough(func() {
					if err := loseThePrimary(t, primary, standby); err != nil {
						t.Error(err)
					} else if err := standby.Promote(t.Context()); err != nil {
						t.Error(err)
					}
				}, func() {})
			})
		}
	}
}
