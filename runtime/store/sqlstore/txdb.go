package sqlstore

import (
	"context"
	"fmt"

	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// TxDB is [Store.DB] for code that must run in a transaction. It fails where DB would return
// the pool: outside any transaction, and in a transaction on another pool.
func (s *Store) TxDB(ctx context.Context) (DB, error) {
	if ctx.Value(contextKey{s.pool.db}) == nil {
		return nil, fmt.Errorf("sqlstore: %w", records.NoTransaction(ctx))
	}
	return s.DB(ctx), nil
}
