// Package plain implements a service without importing its declaration.
package plain

import (
	"context"
	"database/sql"
)

type Counter struct{ DB *sql.DB }

func (c Counter) Add(ctx context.Context, name string) error {
	_, err := c.DB.ExecContext(ctx, "UPDATE counters SET n = n + 1")
	return err
}
