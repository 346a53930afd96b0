// Command server serves package ledger. It prints its URL, and ends when its input closes.
// It is compiled against the release too.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/idemgen/idemgen/internal/fleettest/testdata/ledger"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

var (
	kind     = flag.String("store", "", "sqlite, pgxstore, postgres, mariadb or redis")
	dsn      = flag.String("dsn", "", "the database")
	prefix   = flag.String("prefix", "", "the prefix of Redis keys")
	provider = flag.String("provider", "", "the URL that handlers call")
	lease    = flag.Duration("lease", 0, "the lease of every method that has one")

	purgeInterval = flag.Duration("purge-interval", 10*time.Second, "the pause between a SQL store's own purges, or 0 for none")
)

func main() {
	flag.Parse()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	log.Fatal(serve())
}

func serve() error {
	db, err := open(context.Background())
	if err != nil {
		return err
	}
	server, err := newServer(context.Background(), db)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println("http://" + listener.Addr().String())
	routes := http.NewServeMux()
	routes.Handle("/", idemhttp.NewHandler(server))
	routes.HandleFunc("/operate/{action}", db.operate)
	return (&http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

func newServerAsDeclared(db database) (*idem.Server, error) {
	var handlers []idem.Handler
	for _, method := range ledger.Methods {
		if method.Dedupe.Mode == idem.ModeLease {
			method.Dedupe.Lease = *lease
		}
		if method.Name == ledger.ClaimsLast {
			claimLast(&method.Dedupe)
		}
		if method.Dedupe.Mode != idem.ModeTx || db.addEffect != nil {
			handlers = append(handlers, method.Handler(method.Dedupe, db.work))
		}
	}
	return idem.NewServer(db.store, idem.Unscoped, handlers)
}

// work writes a row in tx mode, and then calls the provider, through which the
// test counts each run, holds it up, and decides how it ends.
func (db database) work(ctx context.Context, mode idem.Mode) (run int, err error) {
	key, step := idem.HandlerKey(ctx), ""
	if mode == idem.ModeTx {
		err = db.addEffect(ctx, key)
	} else {
		step, err = idem.StepKey(ctx, "charge")
	}
	if err != nil {
		return 0, err
	}
	return askProvider(key, step)
}

func askProvider(key, step string) (run int, err error) {
	res, err := http.PostForm(*provider, url.Values{"key": {key}, "step": {step}})
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	switch res.StatusCode {
	case http.StatusOK:
		_, err = fmt.Fscan(res.Body, &run)
		return run, err
	case http.StatusPaymentRequired:
		return 0, idem.Fail(ledger.Declined, "the card is declined")
	}
	return 0, fmt.Errorf("the provider answered %s", res.Status)
}
