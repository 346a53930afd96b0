// Rest keeps a hand-written route, and makes it safe to retry. Send this twice:
//
//	curl -i localhost:8080/accounts/alice/transfers -H 'Idempotency-Key: k1' -d '{"payee": "bob", "cents": 250}'
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "the address to listen on")
	path := flag.String("db", "rest.db", "the SQLite file")
	keyless := flag.Bool("allow-missing-keys", false, "serve callers that send no key yet")
	flag.Parse()

	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, *path)
	if err != nil {
		log.Fatal(err)
	}
	routes, err := newRoutes(ctx, store, *keyless)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal((&http.Server{Addr: *addr, Handler: routes, ReadTimeout: 30 * time.Second}).ListenAndServe())
}

func newRoutes(ctx context.Context, store *sqlstore.Store, keyless bool) (http.Handler, error) {
	ledger, err := bank.NewLedger(ctx, store, map[string]int64{"alice": 100_00, "bob": 100_00})
	if err != nil {
		return nil, err
	}
	var opts []idem.ServerOption
	if keyless {
		opts = append(opts, idem.WithMissingKeysAllowed())
	}
	service, err := bank.NewBankServer(ledger, store, idem.Unscoped, opts...)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.Handle("POST /accounts/{account}/transfers", transferRoute{service})
	return routes, nil
}
