// Server serves the example bank over HTTP. Alice and Bob start with 100.00 each.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "the address to listen on")
	path := flag.String("db", "bank.db", "the SQLite file")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt ends the process at once
	if err := serve(ctx, listener, *path); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, listener net.Listener, path string) error {
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }() // all that was answered is committed
	ledger, err := bank.NewLedger(ctx, store, map[string]int64{"alice": 100_00, "bob": 100_00})
	if err != nil {
		return err
	}
	service, err := bank.NewBankServer(ledger, store, idem.Unscoped)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: idemhttp.NewHandler(service), ReadHeaderTimeout: 10 * time.Second}

	log.Printf("listening on http://%s", listener.Addr())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// Shutdown waits for connections, and Drain for handlers whose callers have left.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), service.IdemServer().Drain(ctx))
}
