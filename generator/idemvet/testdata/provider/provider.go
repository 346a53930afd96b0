// Package provider has the shapes of a payment provider's HTTP and gRPC clients.
package provider

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
)

type Client struct {
	HTTP interface {
		Do(*http.Request) (*http.Response, error)
	}
}

func (c *Client) Charge(ctx context.Context, key string) error {
	return c.do(ctx, http.MethodPost, key)
}

func (c *Client) Rate(ctx context.Context) error { return c.do(ctx, http.MethodGet, "") }

func (c *Client) do(ctx context.Context, verb, key string) error {
	request, err := http.NewRequestWithContext(ctx, verb, "https://provider.example", nil)
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", key)
	_, err = c.HTTP.Do(request)
	return err
}

// A Builder keeps the verb where it can't be followed.
type Builder struct{ verb string }

func (b *Builder) Get() error  { b.verb = "GET"; return b.send() }
func (b *Builder) Post() error { b.verb = "POST"; return b.send() }

func (b *Builder) send() error {
	_, err := http.DefaultClient.Do(&http.Request{Method: b.verb})
	return err
}

type Message struct{}

type CardsClient interface {
	Capture(ctx context.Context, in *Message, opts ...grpc.CallOption) (*Message, error)
	GetCard(ctx context.Context, in *Message, opts ...grpc.CallOption) (*Message, error)
	GetOrCreateCard(ctx context.Context, in *Message, opts ...grpc.CallOption) (*Message, error)
}
