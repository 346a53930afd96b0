package writes

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/queries"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/repo"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

type foreignContext struct {
	store    *sqlstore.Store
	lifetime context.Context
}

func (f foreignContext) Pay(ctx context.Context, order api.Order) (string, error) {
	f.store.DB(context.Background()).ExecContext(ctx, "DELETE FROM a") // want with a context that is not its own
	f.store.DB(f.lifetime).ExecContext(ctx, "DELETE FROM b")           // want with a context that is not its own
	limited, cancel := context.WithTimeout(context.TODO(), time.Second)
	defer cancel()
	f.clear(limited)
	f.store.DB(limited).QueryContext(limited, "SELECT 1")
	return queries.New(repo.ByContext{Store: f.store}).AddNote(limited, "") // want ByContext.QueryRowContext
}

func (f foreignContext) clear(ctx context.Context) {
	f.store.DB(ctx).ExecContext(ctx, "DELETE FROM c") // want (foreignContext.Pay → foreignContext.clear)
}

type derivedContext struct {
	store  *sqlstore.Store
	tracer trace.Tracer
}

func (d derivedContext) Pay(ctx context.Context, order api.Order) (string, error) {
	ctx, span := d.tracer.Start(ctx, "pay")
	defer span.End()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := d.store.DB(context.WithoutCancel(ctx)).ExecContext(ctx, "DELETE FROM a")
		return err
	})
	d.store.DB(ctx).ExecContext(context.Background(), "DELETE FROM b")
	return "", group.Wait()
}
