package main

// This file makes the checkout's writes in bare SQL, which shows how fast idemgen could be at best. It has the same tables
// and shared commits. It has no gate or lease, checks no key or result, and gives up at the first duplicate or failure.

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

const (
	bareSQL     = "bare SQL"
	guardedSQL  = "bare SQL with guards"
	bareTimeout = 30 * time.Second
)

type bareWrite struct {
	kind int
	call *bareCall
	data []byte
}

type bareCall struct {
	*bareStore
	key       string
	token     int64
	committed chan struct{}
}

type bareStore struct {
	bareStatements
	pool   *pgxpool.Pool
	writes chan bareWrite
}

func (f *field) checkoutInBareSQL(statements bareStatements) poster {
	check(durable.Migrate(background, f.pgxStore(pgxstore.WithTable(statements.table), pgxstore.WithPurgeInterval(0))))
	store := &bareStore{statements, f.pool(), make(chan bareWrite, 1024)}
	go store.commitWrites()
	f.closers = append(f.closers, func() { close(store.writes) })
	return func(ctx context.Context, key string, entry Entry) (Receipt, error) {
		if store.guarded {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, bareTimeout)
			defer cancel()
		}
		call := &bareCall{store, key, rand.Int64(), make(chan struct{}, 1)}
		request, receipt := must(json.Marshal(entry)), must(json.Marshal(receiptFor(entry)))
		call.write(bareAccept, request)
		call.txStep(ctx, "reserve", request, f.credit, entry.Amount, entry.Account)
		call.write(bareRecord, nil)
		chargeID := must(charge(ctx, key))
		call.write(bareRecord, []byte(chargeID))
		call.txStep(ctx, "confirm", receipt, f.post, entry.Account, entry.Amount, chargeID)
		call.write(bareAnswer, receipt)
		return receiptFor(entry), nil
	}
}

func (c *bareCall) write(kind int, data []byte) {
	c.writes <- bareWrite{kind, c, data}
	<-c.committed
}

// txStep takes two round trips, since a step's result is known only after its statement.
func (c *bareCall) txStep(ctx context.Context, name string, result []byte, query string, args ...any) {
	conn := must(c.pool.Acquire(ctx))
	defer conn.Release()
	var begin, commit pgx.Batch
	for _, statement := range c.begin {
		begin.Queue(statement)
	}
	begin.Queue(query, args...)
	check(conn.SendBatch(ctx, &begin).Close())
	commit.Queue(c.addStep, []byte(c.key), c.key, c.token, []byte(name), result)
	commit.Queue("COMMIT")
	c.commit(func() error { return conn.SendBatch(background, &commit).Close() })
}

// commit needs a goroutine to be guarded. A context that ended would cancel the commit,
// and PostgreSQL would then make it visible without its synchronous standby.
func (s *bareStore) commit(send func() error) {
	if !s.guarded {
		check(send())
		return
	}
	ended := make(chan error, 1)
	go func() { ended <- send() }()
	select {
	case err := <-ended:
		check(err)
	case <-time.After(bareTimeout):
		check(context.DeadlineExceeded)
	}
}

// commitWrites takes all the writes that have arrived, and sends one statement for each kind.
func (s *bareStore) commitWrites() {
	for first := range s.writes {
		group := []bareWrite{first}
		for len(s.writes) > 0 {
			group = append(group, <-s.writes)
		}
		var columns [bareKinds]struct {
			keys, data [][]byte
			ids        []string
			tokens     []int64
		}
		for _, w := range group {
			c := &columns[w.kind]
			c.keys, c.ids, c.tokens, c.data = append(c.keys, []byte(w.call.key)), append(c.ids, w.call.key), append(c.tokens, w.call.token), append(c.data, w.data)
		}
		var batch pgx.Batch
		batch.Queue(s.settings)
		for kind, c := range columns {
			if len(c.keys) > 0 {
				batch.Queue(s.shared[kind], c.keys, c.ids, c.tokens, c.data).Exec(wantRows(len(c.keys)))
			}
		}
		s.commit(func() error { return s.pool.SendBatch(background, &batch).Close() })
		for _, w := range group {
			w.call.committed <- struct{}{}
		}
	}
}

func wantRows(rows int) func(pgconn.CommandTag) error {
	return func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() != int64(rows) {
			return fmt.Errorf("a statement for %d writes gave %q", rows, tag)
		}
		return nil
	}
}
