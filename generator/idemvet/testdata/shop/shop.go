// Package shop has handlers that are right or wrong by what they are given.
package shop

import (
	"context"
	"database/sql"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/queries"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/repo"
)

func WithQueries(q *queries.Queries) api.Payments { return &withQueries{q} }

type withQueries struct{ queries *queries.Queries }

func (s *withQueries) Pay(ctx context.Context, order api.Order) (string, error) {
	return s.queries.AddNote(ctx, order.ID)
}

type WithRepository struct{ Orders repo.Orders }

func (s WithRepository) Pay(ctx context.Context, order api.Order) (string, error) {
	return "", s.Orders.Store(ctx, order.ID)
}

type AlwaysWrong struct{ DB *sql.DB }

func (s AlwaysWrong) Pay(ctx context.Context, order api.Order) (string, error) {
	return "", repo.Audit(ctx, s.DB) // want through a pool
}

// Logged is a decorator.
type Logged struct{ api.Payments }

type EitherLedger struct{ DB *sql.DB }

func (l EitherLedger) Post(ctx context.Context, item api.Item) error { return repo.Audit(ctx, l.DB) }
