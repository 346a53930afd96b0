package bank

import (
	"context"
	"database/sql"
	"errors"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const schema = `
CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, balance INTEGER NOT NULL) STRICT;
CREATE TABLE IF NOT EXISTS transfers (
	id INTEGER PRIMARY KEY, sender TEXT NOT NULL, receiver TEXT NOT NULL, amount INTEGER NOT NULL, memo TEXT NOT NULL
) STRICT`

// A Ledger implements [Bank] on SQLite. It knows nothing of keys or retries: it
// only writes through store.DB(ctx), which is the call's transaction.
type Ledger struct {
	store *sqlstore.Store
}

// NewLedger creates the tables, and those of the accounts that don't exist yet.
func NewLedger(ctx context.Context, store *sqlstore.Store, openingBalances map[string]int64) (*Ledger, error) {
	if _, err := store.DB(ctx).ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	for name, balance := range openingBalances {
		if _, err := store.DB(ctx).ExecContext(ctx, `INSERT INTO accounts VALUES (?, ?) ON CONFLICT DO NOTHING`, name, balance); err != nil {
			return nil, err
		}
	}
	return &Ledger{store}, nil
}

// Transfer implements [Bank]. Any error undoes what it has written.
func (l *Ledger) Transfer(ctx context.Context, req TransferRequest) (Receipt, error) {
	if req.Amount <= 0 || req.From == req.To {
		return Receipt{}, idem.Fail("bad_transfer", "a transfer needs a positive amount and two accounts")
	}
	balance, err := l.add(ctx, req.From, -req.Amount)
	if err != nil {
		return Receipt{}, err
	}
	if balance < 0 {
		return Receipt{}, ErrInsufficientFunds
	}
	if _, err := l.add(ctx, req.To, req.Amount); err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Balance: balance}
	err = l.store.DB(ctx).QueryRowContext(ctx,
		`INSERT INTO transfers (sender, receiver, amount, memo) VALUES (?, ?, ?, ?) RETURNING id`,
		req.From, req.To, req.Amount, req.Memo).Scan(&receipt.ID)
	return receipt, err
}

// Balance implements [Bank].
func (l *Ledger) Balance(ctx context.Context, account string) (int64, error) {
	return scanBalance(l.store.DB(ctx).QueryRowContext(ctx, `SELECT balance FROM accounts WHERE name = ?`, account))
}

func (l *Ledger) add(ctx context.Context, account string, cents int64) (int64, error) {
	return scanBalance(l.store.DB(ctx).QueryRowContext(ctx,
		`UPDATE accounts SET balance = balance + ? WHERE name = ? RETURNING balance`, cents, account))
}

func scanBalance(row *sql.Row) (balance int64, err error) {
	if err = row.Scan(&balance); errors.Is(err, sql.ErrNoRows) {
		return 0, ErrNoAccount
	}
	return balance, err
}
