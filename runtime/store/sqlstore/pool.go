package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// A pool runs the store's own statements on a [sql.DB].
type pool struct {
	db       *sql.DB
	numbered bool         // the driver takes $1 and not ?
	deaf     bool         // the driver's Commit and Rollback ignore the transaction's context
	writers  *writerQueue // nil unless the database has one writer at a time
	prepared sync.Map     // SQL as written → *statement
}

// A statement is SQL in the driver's form.
type statement struct {
	text  string
	order []int // the argument that each ? stands for
	stmt  *sql.Stmt
}

var parameter = regexp.MustCompile(`\$\d+`)

func positional(query string) *statement {
	s := &statement{}
	s.text = parameter.ReplaceAllStringFunc(query, func(match string) string {
		number, _ := strconv.Atoi(match[1:])
		s.order = append(s.order, number-1)
		return "?"
	})
	return s
}

// prepare must come before any use: preparing takes a connection of its own,
// which a call that holds the last one would wait for.
func (p *pool) prepare(ctx context.Context, queries ...string) error {
	for _, query := range queries {
		if _, done := p.prepared.Load(query); done {
			continue
		}
		s := positional(query)
		var err error
		if s.stmt, err = p.db.PrepareContext(ctx, s.text); err != nil {
			return fmt.Errorf("sqlstore: prepare a statement: %w", err)
		}
		p.prepared.Store(query, s)
	}
	return nil
}

func (p *pool) closeStatements() (err error) {
	for query, s := range p.prepared.Range {
		p.prepared.Delete(query)
		err = errors.Join(err, s.(*statement).stmt.Close())
	}
	return err
}

// Exec implements [records.DB].
func (p *pool) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if err := p.writers.enter(ctx); err != nil {
		return 0, err
	}
	defer p.writers.leave()
	return session{p, p.db}.Exec(ctx, query, args...)
}

// Query implements [records.DB].
func (p *pool) Query(ctx context.Context, each func(records.Row) error, query string, args ...any) error {
	return session{p, p.db}.Query(ctx, each, query, args...)
}

// InTx implements [records.DB].
func (p *pool) InTx(ctx context.Context, work func(records.Querier) error) error {
	if err := p.writers.enter(ctx); err != nil {
		return err
	}
	defer p.writers.leave()
	return p.inTx(ctx, sql.LevelReadCommitted, work)
}

func (p *pool) inTx(ctx context.Context, level sql.IsolationLevel, work func(records.Querier) error) error {
	return within(ctx, func() error {
		tx, err := p.db.BeginTx(ctx, p.txOptions(level))
		if err != nil {
			return err
		}
		if err := work(session{p, tx}); err != nil {
			_ = tx.Rollback() // err says more
			return err
		}
		return tx.Commit()
	})
}

func (p *pool) txOptions(level sql.IsolationLevel) *sql.TxOptions {
	if p.writers != nil {
		return nil // one writer at a time is serializable already
	}
	return &sql.TxOptions{Isolation: level}
}

// within stops waiting for work when ctx ends. Commit and Rollback take no
// context, and with some drivers they wait for a silent server without end.
func within(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A session runs the store's own statements on the pool or in one transaction.
type session struct {
	pool *pool
	db   DB
}

// bind returns a statement's prepared form, if any, and its text and arguments for the driver.
func (s session) bind(ctx context.Context, query string, args []any) (*sql.Stmt, string, []any) {
	if s.pool.numbered {
		return nil, query, args
	}
	known, ok := s.pool.prepared.Load(query)
	if !ok {
		known = positional(query)
	}
	found := known.(*statement)
	ordered := make([]any, len(found.order))
	for i, from := range found.order {
		ordered[i] = args[from]
	}
	if found.stmt != nil {
		switch db := s.db.(type) {
		case *sql.Tx:
			return db.StmtContext(ctx, found.stmt), "", ordered
		case *sql.DB:
			return found.stmt, "", ordered
		}
	}
	return nil, found.text, ordered
}

// Exec implements [records.Querier].
func (s session) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	var result sql.Result
	if stmt, text, args := s.bind(ctx, query, args); stmt != nil {
		result, err = stmt.ExecContext(ctx, args...)
	} else {
		result, err = s.db.ExecContext(ctx, text, args...)
	}
	if err != nil || len(args) == 0 { // not every driver has a count for DDL or a savepoint
		return 0, err
	}
	return result.RowsAffected()
}

// Query implements [records.Querier].
func (s session) Query(ctx context.Context, each func(records.Row) error, query string, args ...any) (err error) {
	var rows *sql.Rows
	if stmt, text, args := s.bind(ctx, query, args); stmt != nil {
		rows, err = stmt.QueryContext(ctx, args...)
	} else {
		rows, err = s.db.QueryContext(ctx, text, args...)
	}
	if err != nil {
		return err
	}
	defer rows.Close()
	return records.EachRow(rows, each)
}
