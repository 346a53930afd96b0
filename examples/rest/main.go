// Rest keeps a hand-written route, and makes it safe to retry. Send this twice:
//
//	curl -i localhost:8080/accounts/alice/transfers -H 'Idempotency-Key: k1' -d '{"payee": "bob", "cents": 250}'
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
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

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second interrupt ends the process at once.
	if err := serve(ctx, *addr, *path, *keyless); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, addr, path string, keyless bool) error {
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	service, err := newService(ctx, store, keyless)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: addr, Handler: newRoutes(service), ReadTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), service.IdemServer().Drain(ctx))
}

func newService(ctx context.Context, store *sqlstore.Store, keyless bool) (*bank.BankServer, error) {
	ledger, err := bank.NewLedger(ctx, store, map[string]int64{"alice": 100_00, "bob": 100_00})
	if err != nil {
		return nil, err
	}
	var opts []idem.ServerOption
	if keyless {
		opts = append(opts, idem.WithMissingKeysAllowed())
	}
	return bank.NewBankServer(ledger, store, idem.Unscoped, opts...)
}

func newRoutes(service *bank.BankServer) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST /accounts/{account}/transfers", transferRoute{service})
	return routes
}
