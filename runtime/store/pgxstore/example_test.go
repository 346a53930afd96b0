package pgxstore_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	if err := pgxstore.Migrate(ctx, pool); err != nil {
		log.Fatal(err)
	}
	store, err := pgxstore.New(ctx, pool)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()

	// In a tx method this commits with the call's record, or not at all.
	if _, err := store.DB(ctx).Exec(ctx, "INSERT INTO ledger (account, amount) VALUES ($1, $2)", 7, 100); err != nil {
		log.Print(err)
	}
}
