//go:build cluster

package clustertest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"testing"

	"github.com/idemgen/idemgen/internal/testdb"
)

const accounts = 20

// createLedger leaves call_key without a unique constraint, so that only
// deduplication keeps a second entry out.
func createLedger(t *testing.T, db *sql.DB) {
	values := "(0, 0)"
	for id := 1; id < accounts; id++ {
		values += fmt.Sprintf(", (%d, 0)", id)
	}
	for _, statement := range []string{
		"CREATE TABLE ledger (receipt varchar(32) PRIMARY KEY, call_key varchar(64) NOT NULL)",
		"CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL)",
		"INSERT INTO accounts VALUES " + values,
	} {
		_, err := db.ExecContext(t.Context(), statement)
		testdb.Check(t, err)
	}
}

// ledgerEntry has no parameters, so that it suits every dialect. Its texts are the test's own.
func ledgerEntry(key, receipt string) string {
	return fmt.Sprintf("INSERT INTO ledger VALUES ('%s', '%s')", receipt, key)
}

func (b backend) writeEffect(ctx context.Context, name string) error {
	return b.exec(ctx, ledgerEntry(name, rand.Text()))
}

// readLedger returns the receipts of each key, having checked them against the balances.
func readLedger(t *testing.T, db *sql.DB) map[string][]string {
	rows, err := db.QueryContext(t.Context(), "SELECT call_key, receipt FROM ledger")
	testdb.Check(t, err)
	defer rows.Close()
	receipts, entries := map[string][]string{}, 0
	for ; rows.Next(); entries++ {
		var key, receipt string
		testdb.Check(t, rows.Scan(&key, &receipt))
		receipts[key] = append(receipts[key], receipt)
	}
	testdb.Check(t, rows.Err())

	var total int
	testdb.Check(t, db.QueryRowContext(t.Context(), "SELECT SUM(balance) FROM accounts").Scan(&total))
	if total != entries {
		t.Errorf("the balances add up to %d, and the ledger has %d entries", total, entries)
	}
	return receipts
}
