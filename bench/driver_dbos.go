package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

func (f *field) withDBOS() *field {
	post := f.dbosWorkflow(func(ctx dbos.Context, source *dbos.DataSource, entry Entry) (Receipt, error) {
		return dbos.RunAsTransaction(ctx, source, func(ctx context.Context, tx dbos.Tx) (Receipt, error) {
			return f.work(ctx, dbosExecutor(tx), entry)
		})
	})
	f.contenders = append(f.contenders, contender{withDBOS, post})
	return f
}

// dbosWorkflow shares one pool between DBOS's records and the work, which is its fastest set-up.
func (f *field) dbosWorkflow(run func(dbos.Context, *dbos.DataSource, Entry) (Receipt, error)) poster {
	app := must(dbos.NewContext(background, dbos.Config{AppName: "bench", SystemDBPool: f.pool(), Logger: slog.New(slog.DiscardHandler)}))
	source := must(dbos.NewDataSource(app, f.pool()))
	workflow := func(ctx dbos.Context, entry Entry) (Receipt, error) { return run(ctx, source, entry) }
	dbos.RegisterWorkflow(app, workflow)
	check(dbos.Launch(app))
	f.closers = append(f.closers, func() { check(dbos.Shutdown(app, time.Minute)) })
	return func(_ context.Context, key string, entry Entry) (Receipt, error) {
		handle, err := dbos.RunWorkflow(app, workflow, entry, dbos.WithWorkflowID(key))
		if err != nil {
			return Receipt{}, err
		}
		return handle.GetResult()
	}
}

func dbosExecutor(tx dbos.Tx) executor {
	return func(ctx context.Context, query string, args ...any) (int64, error) {
		_, err := tx.Exec(ctx, query, args...)
		return 1, err
	}
}
