package main

import (
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
)

func TestRatiosPairTheirRounds(t *testing.T) {
	if got, want := (series{1, 40, 9, 6, 50}).over(series{1, 10, 3, 3, 10}).String(), "3.00 (2.00–4.00)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A contender that did less than it claims would make the comparison unfair.
func TestContendersDeduplicate(t *testing.T) {
	for name, open := range map[string]func(t *testing.T) *field{
		"SQLite":  func(t *testing.T) *field { return sqliteField(filepath.Join(t.TempDir(), "bench.db")) },
		"pgx":     func(t *testing.T) *field { return pgxField(testdb.New(t, testdb.Postgres)).withDBOS() },
		"steps":   func(t *testing.T) *field { return checkoutField(testdb.New(t, testdb.Postgres)) },
		"MariaDB": func(t *testing.T) *field { return sqlField(testdb.New(t, testdb.MariaDB)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			defer f.close()
			for _, c := range f.contenders {
				before, key, entry := f.number("SELECT count(*) FROM ledger"), idem.NewKey(), randomEntry()
				keys, want := []string{key, key}, 1
				switch c.name {
				case noDedupe, plainCode:
					want = 2
				case bareSQL, guardedSQL: // They give up at a duplicate.
					keys[1], want = idem.NewKey(), 2
				}
				for _, key := range keys {
					if got, err := c.post(t.Context(), key, entry); got != receiptFor(entry) || err != nil {
						t.Errorf("%s: got %+v, %v", c.name, got, err)
					}
				}
				if rows := f.number("SELECT count(*) FROM ledger") - before; rows != want {
					t.Errorf("%s wrote %d rows", c.name, rows)
				}
			}
		})
	}
}
