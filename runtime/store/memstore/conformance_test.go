package memstore_test

import (
	"context"
	"sync"
	"testing"

	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/runtime/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Config{Open: func(t *testing.T) storetest.Fixture {
		store := memstore.New(memstore.WithPurgeInterval(0))
		t.Cleanup(func() { _ = store.Close() })

		var mu sync.Mutex
		effects := map[string]int{}
		return storetest.Fixture{
			Store: store,
			Purge: store.Purge,
			Write: func(ctx context.Context, name string) error {
				return store.OnCommit(ctx, func() {
					mu.Lock()
					defer mu.Unlock()
					effects[name]++
				})
			},
			Count: func(_ context.Context, name string) (int, error) {
				mu.Lock()
				defer mu.Unlock()
				return effects[name], nil
			},
		}
	}})
}
