package idemhttp

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/retry"
)

// A mortalListener can kill the connections that it has accepted so far. They then
// stay open and say nothing, as behind a firewall that has forgotten them.
type mortalListener struct {
	net.Listener
	accepted, dead atomic.Int32
}

func (l *mortalListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &mortalConn{conn, l, l.accepted.Add(1)}, err
}

type mortalConn struct {
	net.Conn
	listener *mortalListener
	number   int32
}

func (c *mortalConn) Write(data []byte) (int, error) {
	if c.number <= c.listener.dead.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestRetriesLeaveADeadHTTP2Connection(t *testing.T) {
	for name, c := range map[string]struct {
		patience time.Duration
		policy   retry.Policy
	}{
		"when a ping gets no answer": {time.Second, retry.Policy{Attempts: 2, AttemptTimeout: 30 * time.Second}},
		"when attempts time out":     {time.Hour, retry.Policy{Attempts: 4, AttemptTimeout: 500 * time.Millisecond}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.ProtoMajor) }))
			listener := &mortalListener{Listener: server.Listener}
			server.Listener, server.EnableHTTP2 = listener, true
			server.StartTLS()
			defer server.Close()
			pool := newPool(c.patience)
			pool.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig

			method := &idem.Method[struct{}, int]{Service: "S", Name: "M", Retry: c.policy}
			client := idem.NewClient(NewTransport(server.URL, WithClient(&http.Client{Transport: pool})))
			call := func(ctx context.Context) {
				if version, err := method.Call(ctx, client, struct{}{}); version != 2 {
					t.Fatalf("got HTTP/%d, %v", version, err)
				}
			}
			call(t.Context())
			listener.dead.Store(listener.accepted.Load())
			call(t.Context())
		})
	}
}
