package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	noDedupe      = "no dedupe"
	lookUpFirst   = "look up, then insert"
	byHand        = "insert first, by hand"
	batchedByHand = "by hand, batched"
	withDBOS      = "DBOS"
	withIdemgen   = "idemgen"
	claimingLast  = "idemgen, claim=last"
)

// A database is what the hand-written contenders need of a driver.
type database interface {
	// inTx commits if run returns nil.
	inTx(ctx context.Context, run func(exec executor) error) error
	// scan reports whether there was a row.
	scan(ctx context.Context, query string, args []any, into ...any) (bool, error)
}

// An executor runs a statement, and returns the number of rows that it changed.
// Those for database/sql also run a SELECT, with QueryRow, and return its number.
type executor func(ctx context.Context, query string, args ...any) (int64, error)

type statements struct {
	read, credit, post    string
	readsFirst            bool
	claim, finish, lookUp string
	bytes, time           string // column types
}

var postgresStatements = statements{
	read:   `SELECT balance FROM accounts WHERE id = $1`,
	credit: `UPDATE accounts SET balance = balance + $1 WHERE id = $2`,
	post:   `INSERT INTO ledger (account, amount, memo) VALUES ($1, $2, $3)`,
	claim:  `INSERT INTO requests (scope, id, fingerprint, expires) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
	finish: `UPDATE requests SET reply = $1 WHERE scope = $2 AND id = $3`,
	lookUp: `SELECT fingerprint, reply FROM requests WHERE scope = $1 AND id = $2`,
	bytes:  "bytea", time: "timestamptz",
}

func (s statements) withQuestionMarks(bytesType, timeType string) statements {
	for _, query := range []*string{&s.read, &s.credit, &s.post, &s.claim, &s.finish, &s.lookUp} {
		*query = regexp.MustCompile(`\$\d`).ReplaceAllString(*query, "?")
	}
	s.bytes, s.time = bytesType, timeType
	return s
}

func (s statements) schema() []string {
	values := make([]string, accounts)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 0)", i)
	}
	return []string{
		`CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL)`,
		`CREATE TABLE ledger (account integer NOT NULL, amount bigint NOT NULL, memo varchar(100) NOT NULL)`,
		fmt.Sprintf(`CREATE TABLE requests (scope %[1]s, id %[1]s, fingerprint %[1]s NOT NULL, reply %[1]s, expires %[2]s NOT NULL,
			PRIMARY KEY (id, scope))`, s.bytes, s.time),
		`CREATE INDEX requests_expires ON requests (expires)`,
		`INSERT INTO accounts VALUES ` + strings.Join(values, ", "),
	}
}

// work is what every contender protects: two writes, and perhaps a read.
func (s *statements) work(ctx context.Context, exec executor, entry Entry) (Receipt, error) {
	if s.readsFirst {
		must(exec(ctx, s.read, entry.Account))
	}
	if _, err := exec(ctx, s.credit, entry.Amount, entry.Account); err != nil {
		return Receipt{}, err
	}
	_, err := exec(ctx, s.post, entry.Account, entry.Amount, entry.Memo)
	return receiptFor(entry), err
}

type contender struct {
	name string
	post poster
}

// A field is the contenders on one database, which they all share.
type field struct {
	statements
	db         database
	contenders []contender
	closers    []func()
}

func newField(db database, s statements) *field {
	for _, statement := range s.schema() {
		check(db.inTx(background, func(exec executor) error {
			_, err := exec(background, statement)
			return err
		}))
	}
	f := &field{statements: s, db: db}
	f.contenders = []contender{{noDedupe, f.postUnprotected}, {lookUpFirst, f.lookUpThenPost}, {byHand, f.insertThenPost}}
	return f
}

func (f *field) index(name string) int {
	return slices.IndexFunc(f.contenders, func(c contender) bool { return c.name == name })
}

func (f *field) poster(name string) poster { return f.contenders[f.index(name)].post }

func (f *field) close() {
	for _, closer := range slices.Backward(f.closers) {
		closer()
	}
}

func (f *field) number(query string, args ...any) (n int) {
	must(f.db.scan(background, query, args, &n))
	return n
}

func (f *field) postUnprotected(ctx context.Context, _ string, entry Entry) (receipt Receipt, err error) {
	err = f.db.inTx(ctx, func(exec executor) (err error) {
		receipt, err = f.work(ctx, exec, entry)
		return err
	})
	return receipt, err
}

var (
	errDuplicate = errors.New("duplicate")
	tenant       = []byte{}
)

// insertThenPost has a fingerprint, a stored reply and an expiry. Unlike idemgen it
// lets a duplicate wait on a connection, and records no failure.
func (f *field) insertThenPost(ctx context.Context, key string, entry Entry) (receipt Receipt, err error) {
	id := []byte(key)
	err = f.db.inTx(ctx, func(exec executor) error {
		inserted, err := exec(ctx, f.claim, tenant, id, fingerprintOf(entry), time.Now().Add(24*time.Hour).UTC())
		if err != nil {
			return err
		}
		if inserted == 0 {
			return errDuplicate
		}
		if receipt, err = f.work(ctx, exec, entry); err != nil {
			return err
		}
		_, err = exec(ctx, f.finish, must(json.Marshal(receipt)), tenant, id)
		return err
	})
	if errors.Is(err, errDuplicate) {
		receipt, _, err = f.replay(ctx, key, entry)
	}
	return receipt, err
}

// lookUpThenPost still needs the insert, against a duplicate that arrives meanwhile.
func (f *field) lookUpThenPost(ctx context.Context, key string, entry Entry) (Receipt, error) {
	if receipt, found, err := f.replay(ctx, key, entry); found || err != nil {
		return receipt, err
	}
	return f.insertThenPost(ctx, key, entry)
}

func (f *field) replay(ctx context.Context, key string, entry Entry) (receipt Receipt, found bool, err error) {
	var fingerprint, reply []byte
	if found, err = f.db.scan(ctx, f.lookUp, []any{tenant, []byte(key)}, &fingerprint, &reply); !found {
		return receipt, false, err
	}
	if !bytes.Equal(fingerprint, fingerprintOf(entry)) {
		return receipt, true, errors.New("the key was reused")
	}
	err = json.Unmarshal(reply, &receipt)
	return receipt, true, err
}

func fingerprintOf(entry Entry) []byte {
	sum := sha256.Sum256(must(json.Marshal(entry)))
	return sum[:]
}
