// This is the shop of docs/tutorial.md. Its orders finish even if it is killed.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

//go:generate go tool idemgen

// Shop sells things.
//
//idem:service
type Shop interface {
	//idem:dedupe mode=steps lease=2s
	Buy(ctx context.Context, item string) (status string, err error)
}

var delay = flag.Duration("delay", 0, "how long the payment provider takes")

type shop struct{ store *sqlstore.Store }

func (s shop) Buy(ctx context.Context, item string) (string, error) {
	id, err := durable.Tx(ctx, "reserve", func(ctx context.Context) (id int, err error) {
		log.Printf("reserving %q", item)
		err = s.store.DB(ctx).QueryRowContext(ctx, "INSERT INTO orders (item) VALUES (?) RETURNING id", item).Scan(&id)
		return id, err
	})
	if err != nil {
		return "", err
	}
	charge, err := durable.Call(ctx, "charge", func(_ context.Context, key string) (string, error) {
		log.Print("charging with key ", key) // A real shop sends this key to its provider.
		time.Sleep(*delay)
		return "charge-1", nil
	})
	if err != nil {
		return "", err
	}
	return durable.Tx(ctx, "confirm", func(ctx context.Context) (string, error) {
		log.Print("confirming order ", id)
		_, err := s.store.DB(ctx).ExecContext(ctx, "UPDATE orders SET charge = ? WHERE id = ?", charge, id)
		return "paid", err
	})
}

func main() {
	flag.Parse()
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "shop.db")
	check(err)
	_, err = store.Pool().ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item, charge)")
	check(err)
	check(durable.Migrate(ctx, store))
	worker, err := durable.New(ctx, store)
	check(err)
	service, err := NewShopServer(shop{store}, store, idem.Unscoped, durable.WithWorker(worker))
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:8090")
	check(err)
	log.Print("the shop is open")
	go func() { check(worker.Run(ctx)) }()
	check(http.Serve(listener, idemhttp.NewHandler(service)))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
