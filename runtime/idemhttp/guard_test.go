package idemhttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func ExampleGuard() {
	// Requests of this client fail, unsent, if they have the context of a tx handler.
	client := &http.Client{Transport: idemhttp.Guard(http.DefaultTransport)}
	defer client.CloseIdleConnections()
}

// The tests on SQL stores also cover steps, answer functions and serializable reruns.
func TestGuard(t *testing.T) {
	var charges atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { charges.Add(1) }))
	defer provider.Close()
	client := &http.Client{Transport: idemhttp.Guard(nil)}
	defer client.CloseIdleConnections()

	for mode, refused := range map[idem.Mode]bool{idem.ModeTx: true, idem.ModeLease: false, idem.ModeNone: false} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, provider.URL, nil)
		if err != nil {
			t.Fatal(err)
		}
		var chargeErr error
		order := &idem.Method[int, int]{Service: "Shop", Name: "Order", Dedupe: idem.Dedupe{Mode: mode}}
		server, err := idem.NewServer(memstore.New(memstore.WithPurgeInterval(0)), idem.Unscoped, []idem.Handler{
			order.Handler(func(ctx context.Context, _ int) (int, error) {
				var response *http.Response
				if response, chargeErr = client.Do(request.WithContext(ctx)); chargeErr == nil {
					return 0, response.Body.Close()
				}
				return 0, nil
			}),
		})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := order.Call(idem.ContextWithKey(t.Context(), "order-1"), server, 1); err != nil {
			t.Fatal(err)
		}
		said := chargeErr != nil && strings.Contains(chargeErr.Error(), "the handler of Shop.Order runs in a transaction")
		if charged := charges.Swap(0) > 0; said != refused || charged == refused {
			t.Errorf("mode=%s: charged is %t, and the request got %v", mode, charged, chargeErr)
		}
	}
}

func TestGuardBehindTheMiddleware(t *testing.T) {
	eachMode(t, func(t *testing.T, dedupe idem.Dedupe) {
		var charges atomic.Int32
		provider := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { charges.Add(1) }))
		client := &http.Client{Transport: idemhttp.Guard(nil)}
		s := newSite(t, dedupe, func(w http.ResponseWriter, r *http.Request) {
			charge, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, provider, nil)
			response, err := client.Do(charge)
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
				return
			}
			_ = response.Body.Close()
		})
		got, inTx := send(s, order("k", "")), dedupe.Mode == idem.ModeTx
		if refused := strings.Contains(got.body, "runs in a transaction"); refused != inTx || (charges.Load() == 0) != inTx {
			t.Errorf("got %q after %d charges", got.summary(), charges.Load())
		}
	})
}
