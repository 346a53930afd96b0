// Package provider stands for a payment provider: a [Client] such as you would write
// for a real one, and a [Fake] for it to call. Neither uses idemgen.
package provider

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// ErrDeclined is the provider's final answer for a key: the card was not charged, and will not be.
var ErrDeclined = errors.New("the card was declined")

// A Client calls the provider. The provider acts once on each key, and gives a repeated
// request the same answer. After any error but [ErrDeclined], it may or may not have acted.
type Client struct {
	URL  string
	HTTP *http.Client
}

// NewClient returns a client for the provider at baseURL.
func NewClient(baseURL string) *Client {
	return &Client{baseURL, &http.Client{Timeout: 10 * time.Second}}
}

// Charge takes money from a card, and returns the ID of the charge.
func (c *Client) Charge(ctx context.Context, key, card string, cents int64) (string, error) {
	id, status, err := c.post(ctx, "/charges", key, url.Values{"card": {card}, "cents": {strconv.FormatInt(cents, 10)}})
	if status == http.StatusPaymentRequired {
		return "", ErrDeclined
	}
	return id, err
}

// Refund pays a charge back, and returns the ID of the refund.
func (c *Client) Refund(ctx context.Context, key, charge string) (string, error) {
	id, _, err := c.post(ctx, "/refunds", key, url.Values{"charge": {charge}})
	return id, err
}

func (c *Client) post(ctx context.Context, path, key string, form url.Values) (id string, status int, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", 0, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Idempotency-Key", key)
	response, err := c.HTTP.Do(request)
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", response.StatusCode, fmt.Errorf("the provider answered %s", response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), response.StatusCode, err
}
