package idemtest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
)

// RoundTripper returns next behind the network, for an [http.Client] that makes
// any sort of request. It holds whole bodies in memory. A nil next is
// [http.DefaultTransport].
func (n *Network) RoundTripper(next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return roundTripper{n, next}
}

type roundTripper struct {
	network *Network
	next    http.RoundTripper
}

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := readAndClose(request.Body)
	if err != nil {
		return nil, err
	}
	// The caller may reuse its request while a late copy is still to be sent.
	request = request.Clone(request.Context())
	return carry(request.Context(), r.network, func(ctx context.Context) (*http.Response, error) {
		sent := request.Clone(ctx)
		if len(body) > 0 {
			sent.Body = io.NopCloser(bytes.NewReader(body))
		} else {
			sent.Body = http.NoBody
		}
		response, err := r.next.RoundTrip(sent)
		if err != nil {
			return nil, err
		}
		reply, err := readAndClose(response.Body)
		response.Body = io.NopCloser(bytes.NewReader(reply))
		return response, err
	})
}

func readAndClose(body io.ReadCloser) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	defer body.Close()
	return io.ReadAll(body)
}

// untraced hides the trace by which idemhttp proves that a request was not sent.
type untraced struct{ context.Context }

func (c untraced) Value(key any) any {
	value := c.Context.Value(key)
	if _, ok := value.(*httptrace.ClientTrace); ok {
		return nil
	}
	return value
}
