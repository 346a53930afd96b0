//go:build unix

package main

// This file has two plain HTTP routes behind the middleware, and a transport that lets the
// clients call them like methods.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

var (
	txRoute    = newMethod("TxRoute", idem.Dedupe{Mode: idem.ModeTx})
	leaseRoute = newMethod("LeaseRoute", idem.Dedupe{Mode: idem.ModeLease, Lease: lease})
)

func isRoute(method string) bool { return method == txRoute.Name || method == leaseRoute.Name }

func (l *ledger) addRoutes(mux *http.ServeMux) error {
	routes := map[*method]func(context.Context, int64) (int64, error){leaseRoute: l.payOutOnce}
	if l.exec != nil {
		routes[txRoute] = l.deposit
	}
	for m, work := range routes {
		protect, err := idemhttp.NewMiddleware(l.store, idem.Unscoped, m.Dedupe)
		if err != nil {
			return err
		}
		mux.Handle("POST /routes/"+m.Name, protect(route(work)))
	}
	return nil
}

// A route knows nothing of keys. A deposit has already written when it declines or fails.
type route func(ctx context.Context, call int64) (run int64, _ error)

func (work route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call int64
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch run, err := work(r.Context(), call); {
	case errors.Is(err, errDeclined):
		http.Error(w, err.Error(), http.StatusPaymentRequired)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		fmt.Fprint(w, run)
	}
}

// callRoute believes what any HTTP caller would: a 200 took effect, and a 402 did not unless it is in doubt.
func (c *cluster) callRoute(ctx context.Context, s *server, req idem.Request) (idem.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/routes/"+req.Method, bytes.NewReader(req.Body))
	if err != nil {
		return idem.Response{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(idemhttp.HeaderKey, req.Key)
	response, err := c.http.Do(request)
	if err != nil {
		return idem.Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return idem.Response{}, err
	}
	switch response.StatusCode {
	case http.StatusOK:
		return idem.Response{Body: body}, nil
	case http.StatusPaymentRequired:
		inDoubt := response.Header.Get(idemhttp.HeaderInDoubt) == "true"
		return idem.Response{Problem: &idem.Problem{Status: response.StatusCode, Code: "declined", Recorded: true, InDoubt: inDoubt}}, nil
	case http.StatusConflict:
		return idem.Response{Problem: idem.ProblemOf(idem.ErrInProgress)}, nil
	}
	return idem.Response{}, fmt.Errorf("the route answered %s", response.Status)
}

// settle resolves a call. A route has no Resolve, so its caller sends the request again.
func (c *call) settle(ctx context.Context, client *idem.Client, m *method) {
	if isRoute(m.Name) {
		c.learn(m.Call(idem.ContextWithKey(ctx, c.Key), client, c.Number))
	} else {
		c.learn(m.Resolve(ctx, client, c.Key))
	}
}
