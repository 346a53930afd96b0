package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

// Generated code would declare the method and build the server.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "bank")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "bank.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	if _, err := store.Pool().ExecContext(ctx, "CREATE TABLE account AS SELECT 0 AS balance"); err != nil {
		log.Fatal(err)
	}

	deposit := func(ctx context.Context, amount int) (balance int, err error) {
		const query = "UPDATE account SET balance = balance + ? RETURNING balance"
		err = store.DB(ctx).QueryRowContext(ctx, query, amount).Scan(&balance)
		return balance, err
	}
	method := &idem.Method[int, int]{Service: "Bank", Name: "Deposit"}
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{method.Handler(deposit)})
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"first", "first", "second"} {
		fmt.Println(method.Call(idem.ContextWithKey(ctx, key), server, 100))
	}
	// Output:
	// 100 <nil>
	// 100 <nil>
	// 200 <nil>
}
