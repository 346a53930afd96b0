package idemtest

import (
	"context"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/runtime/internal/probe"
)

// Action lets [Check] fail something that a handler does, such as a call to a fake provider.
// It runs do and returns its error. Under Check it also fails in turn without running do, and
// after running it, as if the reply were lost. ctx is the handler's, and name is for messages.
func Action(ctx context.Context, name string, do func() error) error {
	if through := probe.Of(ctx); through != nil {
		return through(fmt.Sprintf("the action %q", name), do)
	}
	return do()
}

// RoundTripper returns a transport for the [http.Client] of a handler under test, which makes
// each request that has the handler's context an [Action]. A nil next is [http.DefaultTransport].
func RoundTripper(next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return actionTripper{next}
}

type actionTripper struct{ next http.RoundTripper }

func (a actionTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	through := probe.Of(request.Context())
	if through == nil {
		return a.next.RoundTrip(request)
	}
	sent := false
	send := func() (*http.Response, error) {
		sent = true
		return a.next.RoundTrip(request)
	}
	// Reading a reply to its end lets the server finish its effect.
	lose := func(response *http.Response) { _, _ = readAndClose(response.Body) }
	response, err := probe.Get(through, fmt.Sprintf("the request %s %q", request.Method, request.URL.Path), send, lose)
	if !sent && request.Body != nil {
		_ = request.Body.Close() // A RoundTripper must, even when it fails.
	}
	return response, err
}
