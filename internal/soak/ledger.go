//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
)

const (
	lease    = time.Second
	poolSize = 8
	accounts = 64
)

// Each method takes a call's number, and answers with a number for the handler's run.
type method = idem.Method[int64, int64]

var (
	errDeclined = errors.New("declined")

	inTx       = newMethod("InTx", idem.Dedupe{Mode: idem.ModeTx})
	claimsLast = newMethod("ClaimsLast", idem.Dedupe{Mode: idem.ModeTx, ClaimLast: true})
	noRerun    = newMethod("NoRerun", idem.Dedupe{Mode: idem.ModeLease, Lease: lease, NoRerun: true})
	stepped    = newMethod("Stepped", idem.Dedupe{Mode: idem.ModeLease, Lease: lease})

	slowInTx = newMethod("SlowInTx", idem.Dedupe{Mode: idem.ModeTx})

	// steady is called only under mild faults, which its lease outlasts.
	steady = newMethod("Steady", idem.Dedupe{Mode: idem.ModeLease, Lease: 30 * time.Second, NoRerun: true})
)

func newMethod(name string, dedupe idem.Dedupe) *method {
	return &method{Service: "Ledger", Name: name, Dedupe: dedupe, Errors: []idem.DeclaredError{idem.DeclareSentinel(errDeclined, "declined", 402)}}
}

// An entry is a call's effect. Nothing in the ledger keeps a call from having two,
// except that of those with one step key it takes the first, as a third party would.
type entry struct {
	call, run int64
	amount    int64 // added to an account in the same transaction
	step      sql.NullString
}

// A ledger is a store, and the effects that are kept beside it.
type ledger struct {
	store idem.Store
	exec  func(ctx context.Context, statement string, args ...any) error // nil on Redis
	add   func(context.Context, entry) error
	read  func(context.Context, func(entry)) (balances int64, _ error)
	close func() error

	reader *sql.DB // It is nil on Redis.
}

func (l *ledger) handlers() []idem.Handler {
	handlers := []idem.Handler{noRerun.Handler(l.payOut), stepped.Handler(l.payOutOnce), steady.Handler(payToFile)}
	if l.exec != nil {
		handlers = append(handlers, inTx.Handler(l.deposit), claimsLast.Handler(l.deposit), slowInTx.Handler(l.depositSlowly))
	}
	return handlers
}

// Handlers decline and fail at random, so that a second run may differ from the first.
func declines() bool { return rand.IntN(20) == 0 }

func mishap() error {
	if rand.IntN(200) == 0 {
		return errors.New("a handler's failure, on purpose")
	}
	return nil
}

func (l *ledger) deposit(ctx context.Context, call int64) (int64, error) {
	e := entry{call: call, run: rand.Int64(), amount: 1 + call%100}
	if err := l.exec(ctx, "UPDATE accounts SET balance = balance + ? WHERE id = ?", e.amount, call%accounts); err != nil {
		return 0, err
	}
	if err := l.add(ctx, e); err != nil {
		return 0, err
	}
	if declines() {
		return 0, errDeclined
	}
	return e.run, mishap()
}

func (l *ledger) payOut(ctx context.Context, call int64) (int64, error) {
	return l.pay(ctx, entry{call: call, run: rand.Int64()})
}

// payOutOnce answers alike in every run, as a third party that replays would.
func (l *ledger) payOutOnce(ctx context.Context, call int64) (int64, error) {
	step, err := idem.StepKey(ctx, "pay")
	if err != nil {
		return 0, err
	}
	return l.pay(ctx, entry{call: call, run: call, step: sql.NullString{String: step, Valid: true}})
}

func (l *ledger) pay(ctx context.Context, e entry) (int64, error) {
	if declines() {
		return 0, errDeclined
	}
	return e.run, errors.Join(l.add(ctx, e), mishap())
}

func (l *ledger) create(ctx context.Context) error {
	if l.exec == nil {
		return nil
	}
	errs := []error{
		durable.Migrate(ctx, l.store),
		l.exec(ctx, "CREATE TABLE events (kind BIGINT NOT NULL, subject BIGINT NOT NULL, run BIGINT NOT NULL)"),
		l.exec(ctx, "CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL)"),
		l.exec(ctx, "CREATE TABLE entries (call_number BIGINT NOT NULL, run BIGINT NOT NULL, amount BIGINT NOT NULL, step VARCHAR(40) UNIQUE)"),
	}
	for id := range int64(accounts) {
		errs = append(errs, l.exec(ctx, "INSERT INTO accounts VALUES (?, ?)", id, int64(0)))
	}
	return errors.Join(errs...)
}
