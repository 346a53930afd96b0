package idemtest_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// Such a handler looks right, since it writes through DB(ctx). But that is the other store's pool.
func TestCheckFindsAWriteThroughAStoreOnAnotherPool(t *testing.T) {
	for name, otherFile := range map[string]string{"on the same database": "shop.db", "on another database": "other.db"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			open := func(file string) *sqlstore.Store {
				store, err := sqlitestore.Open(t.Context(), filepath.Join(dir, file))
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = store.Close() })
				return store
			}
			served, other := open("shop.db"), open(otherFile)
			if _, err := other.Pool().ExecContext(t.Context(), "CREATE TABLE orders (id INTEGER)"); err != nil {
				t.Fatal(err)
			}
			write := func(ctx context.Context) error {
				_, err := other.DB(ctx).ExecContext(ctx, "INSERT INTO orders VALUES (1)")
				return err
			}
			count := func(ctx context.Context) (n int, _ error) {
				err := other.Pool().QueryRowContext(ctx, "SELECT COUNT(*) FROM orders").Scan(&n)
				return n, err
			}
			expect(t, newCase(served, idem.Dedupe{}, write, count), "a store on another pool")
			expect(t, newCase(other, idem.Dedupe{}, write, count), "")
		})
	}
}
