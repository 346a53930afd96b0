package idemhttp_test

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func TestDrainWaitsForAnHTTP2HandlerWhoseCallerHasLeft(t *testing.T) {
	store := memstore.New(memstore.WithPurgeInterval(0))
	pay := &idem.Method[int, int]{Service: "Bank", Name: "Pay", Dedupe: idem.Dedupe{Mode: idem.ModeLease, NoRerun: true}}
	calling, leave := context.WithCancel(idem.ContextWithKey(t.Context(), "k"))
	finish := make(chan struct{})
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{pay.Handler(func(context.Context, int) (int, error) {
		leave()
		<-finish
		return 1, nil
	})})
	if err != nil {
		t.Fatal(err)
	}
	web := httptest.NewUnstartedServer(idemhttp.NewHandler(server))
	web.EnableHTTP2 = true
	web.StartTLS()
	defer web.Close()
	if _, err := pay.Call(calling, idem.NewClient(idemhttp.NewTransport(web.URL, idemhttp.WithClient(web.Client()))), 0); err == nil {
		t.Fatal("a caller that left got an answer")
	}

	if err := web.Config.Shutdown(t.Context()); err != nil { // It returns with the handler still running.
		t.Fatal(err)
	}
	time.AfterFunc(50*time.Millisecond, func() { close(finish) })
	if err := server.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	if record, _ := store.Get(t.Context(), idem.RecordID{Key: "k", Service: "Bank", Method: "Pay"}); record.State != idem.StateAnswered {
		t.Errorf("after Drain the call is %s", record.State)
	}
}
