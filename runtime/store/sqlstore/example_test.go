package sqlstore_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// The program must also import a driver, here github.com/go-sql-driver/mysql.
func Example() {
	ctx := context.Background()
	db, err := sql.Open("mysql", os.Getenv("DATABASE_DSN"))
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(20)
	db.SetMaxIdleConns(20) // a new connection must prepare the store's statements again
	if err := sqlstore.Migrate(ctx, db, sqlstore.MySQL); err != nil {
		log.Fatal(err)
	}
	store, err := sqlstore.New(ctx, db, sqlstore.MySQL)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()

	// In a tx method this commits with the call's record, or not at all.
	if _, err := store.DB(ctx).ExecContext(ctx, "UPDATE accounts SET balance = balance + ? WHERE id = ?", 100, 7); err != nil {
		log.Print(err)
	}
}
