package redisstore

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/setup"
)

const scanPage = 500

var quotePattern = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Scan implements [idem.Store]. It walks every key of every master, whatever the
// filter. It may yield a record twice if Redis resizes its table meanwhile, and
// miss one that a cluster is moving to another node.
func (s *Store) Scan(ctx context.Context, filter idem.Filter) iter.Seq2[idem.Record, error] {
	return func(yield func(idem.Record, error) bool) {
		err := s.walk(ctx, filter, func(id idem.RecordID) bool {
			record, err := s.Get(ctx, id)
			if err != nil {
				yield(idem.Record{}, err)
				return false
			}
			skip := record.State == idem.StateAbsent || filter.Unanswered && record.State == idem.StateAnswered
			return skip || yield(record, nil)
		})
		if err != nil {
			yield(idem.Record{}, err)
		}
	}
}

// walk visits the IDs that may match, until visit returns false.
func (s *Store) walk(ctx context.Context, filter idem.Filter, visit func(idem.RecordID) bool) error {
	if err := setup.FaultOf(s); err != nil {
		return err
	}
	masters, err := bounded(ctx, s, s.masters)
	if err != nil {
		return err
	}
	for _, master := range masters {
		for cursor, more := uint64(0), true; more; {
			next, err := bounded(ctx, s, func(ctx context.Context) (page, error) { return s.readPage(ctx, master, cursor, filter) })
			if err != nil {
				return err
			}
			for _, key := range next.keys {
				if id, ours := s.idOf(key); ours && !visit(id) {
					return nil
				}
			}
			cursor, more = next.cursor, next.cursor != 0
		}
	}
	return nil
}

func (s *Store) masters(ctx context.Context) (masters []redis.Cmdable, err error) {
	switch client := s.client.(type) {
	case *redis.Client:
		return []redis.Cmdable{client}, nil
	case *redis.ClusterClient:
		var mu sync.Mutex
		err = client.ForEachMaster(ctx, func(_ context.Context, master *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			masters = append(masters, master)
			return nil
		})
		return masters, err
	}
	// Any other client, such as an AutoPipeliner, hides its nodes. That matters only if there are several.
	info, err := s.client.Info(ctx, "cluster").Result()
	if err == nil && strings.Contains(info, "cluster_enabled:1") {
		err = fmt.Errorf("a %T can't scan a cluster; give the operator's store the *redis.ClusterClient itself", s.client)
	}
	return []redis.Cmdable{s.client}, err
}

type page struct {
	keys   []string
	cursor uint64
}

func (s *Store) readPage(ctx context.Context, master redis.Cmdable, cursor uint64, filter idem.Filter) (page, error) {
	key, scope := "*", "*"
	if filter.Key != "" {
		key = escape(filter.Key)
	}
	if filter.Scope != nil {
		scope = escape(*filter.Scope)
	}
	pattern := quotePattern.Replace(s.prefix) + key + ":" + scope + ":*:*"
	keys, cursor, err := master.ScanType(ctx, cursor, pattern, scanPage, "string").Result()
	if err != nil || !filter.Unanswered {
		return page{keys, cursor}, err
	}

	// Nearly all records are answered, and one round trip rules out a page of them.
	const answered = version + kindAnswered
	pipeline, kinds := master.Pipeline(), make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		kinds[i] = pipeline.GetRange(ctx, key, 0, int64(len(answered)-1))
	}
	_, _ = pipeline.Exec(ctx) // An error only means that a key is not ruled out, and is read in full.
	next := page{cursor: cursor}
	for i, kind := range kinds {
		if kind.Val() != answered {
			next.keys = append(next.keys, keys[i])
		}
	}
	return next, nil
}
