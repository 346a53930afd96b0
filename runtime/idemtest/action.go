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
	return act(ctx, fmt.Sprintf("the action %q", name), do)
}

func act(ctx context.Context, subject string, do func() error) error {
	if through := probe.Of(ctx); through != nil {
		return through(subject, do)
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
	var response *http.Response
	sent := false
	err := act(request.Context(), fmt.Sprintf("the request %s %q", request.Method, request.URL.Path), func() (err error) {
		sent = true
		response, err = a.next.RoundTrip(request)
		return err
	})
	switch {
	case err == nil:
		return response, nil
	case response != nil:
		_, _ = readAndClose(response.Body) // Reading to the end lets the server finish its effect.
	case !sent && request.Body != nil:
		_ = request.Body.Close() // A RoundTripper must, even when it fails.
	}
	return nil, err
}
