package idemadmin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemadmin"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func Example() {
	ctx, token := context.Background(), "a long random secret"
	store := memstore.New(memstore.WithPurgeInterval(0))
	worker, err := durable.New(ctx, store)
	if err != nil {
		log.Fatal(err)
	}

	// A generated server, such as the one from NewBankServer, is a service too.
	payout := &idem.Method[int, string]{Service: "Bank", Name: "Payout", Dedupe: idem.Dedupe{Mode: idem.ModeLease, NoRerun: true}}
	service, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{
		payout.Handler(func(context.Context, int) (string, error) { return "", errors.New("the bank did not answer") }),
	}, idem.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = payout.Call(idem.ContextWithKey(ctx, "payout-7"), service, 60)

	admin, err := idemadmin.NewHandler(idemadmin.RequireToken(token), []idem.Service{service}, idemadmin.WithWorker(worker))
	if err != nil {
		log.Fatal(err)
	}
	// A service would now call http.ListenAndServe("127.0.0.1:8081", admin).

	for _, password := range []string{"a guess", token} {
		request, page := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.SetBasicAuth("on-call", password)
		admin.ServeHTTP(page, request)
		fmt.Println(page.Code, strings.Contains(page.Body.String(), "payout-7"))
	}
	// Output:
	// 401 false
	// 200 true
}
