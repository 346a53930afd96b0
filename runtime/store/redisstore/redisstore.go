// Package redisstore keeps records in Redis 6.2 or later, on one node or in a
// cluster. It has no transactions, so it serves only methods with mode=lease.
//
// A call whose record Redis has lost runs again. Redis loses records when it
// evicts, when it fails over to a replica, and when it restarts without an
// append-only file. Set maxmemory-policy to noeviction, and prefer a SQL store
// where a second run is not acceptable.
package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idem"
)

//go:embed record.lua
var recordSource string

// Reads go through the script too, since clients send no script to a replica.
var recordScript = redis.NewScript(recordSource)

const defaultTimeout = 5 * time.Second

// A Store is an [idem.Store] with one Redis key per record. Records expire by
// themselves, so it has nothing to purge and nothing to close.
type Store struct {
	client  redis.UniversalClient
	prefix  string
	timeout time.Duration
}

// An Option configures a [Store].
type Option func(*Store)

// WithPrefix sets what the store's keys begin with, before a colon. The default
// is "idem". In a cluster, a prefix with braces puts all records on one node.
func WithPrefix(prefix string) Option {
	return func(s *Store) { s.prefix = strings.TrimSuffix(prefix, ":") + ":" }
}

// WithTimeout bounds each operation, with the client's own retries, whatever
// timeouts the client has. The default, also for zero, is 5s.
func WithTimeout(timeout time.Duration) Option {
	return func(s *Store) { s.timeout = timeout }
}

// New returns a store over a [*redis.Client] or a [*redis.ClusterClient], which
// stays the caller's to close. It sends nothing to Redis. Over a [*redis.Ring]
// every operation fails, because a ring forgets a shard that is down.
func New(client redis.UniversalClient, opts ...Option) *Store {
	s := &Store{client: client, prefix: "idem:"}
	for _, opt := range opts {
		opt(s)
	}
	if s.timeout <= 0 {
		s.timeout = defaultTimeout
	}
	return s
}

// Insert implements [idem.Store].
func (s *Store) Insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	return s.read(ctx, claim.ID, writeArgs("insert", claim.Write, boundArg(claim.NotBefore), boundArg(claim.NotAfter))...)
}

// Update implements [idem.Store].
func (s *Store) Update(ctx context.Context, update idem.Update) (bool, error) {
	args := writeArgs("update", update.Write, update.IfToken, kindOf(update.IfState), update.IfState == idem.StateLapsed)
	return bounded(ctx, s, func(ctx context.Context) (bool, error) {
		return recordScript.Run(ctx, s.client, []string{s.keyOf(update.ID)}, args...).Bool()
	})
}

// Get implements [idem.Store].
func (s *Store) Get(ctx context.Context, id idem.RecordID) (idem.Record, error) {
	return s.read(ctx, id, "get")
}

func (s *Store) read(ctx context.Context, id idem.RecordID, args ...any) (idem.Record, error) {
	key := s.keyOf(id)
	answer, err := bounded(ctx, s, func(ctx context.Context) ([]string, error) {
		return recordScript.Run(ctx, s.client, []string{key}, args...).StringSlice()
	})
	if err != nil {
		return idem.Record{}, err
	}
	record, err := decode(id, answer)
	if err != nil {
		return idem.Record{}, fmt.Errorf("redisstore: key %s: %w", key, err)
	}
	return record, nil
}

var errRing = errors.New("redisstore: a redis.Ring sends the keys of a failed shard to another, " +
	"where their calls would run again; use a redis.ClusterClient")

// bounded does not wait for an operation that overruns, because go-redis ignores
// a context while it reads, unless the client has ContextTimeoutEnabled.
func bounded[T any](ctx context.Context, s *Store, operation func(context.Context) (T, error)) (T, error) {
	var none T
	if _, ring := s.client.(*redis.Ring); ring {
		return none, errRing
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = operation(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return none, fmt.Errorf("redisstore: %w", err)
		}
		return result, nil
	case <-ctx.Done():
		return none, fmt.Errorf("redisstore: no answer from Redis: %w", ctx.Err())
	}
}
