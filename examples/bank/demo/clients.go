package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

// A result is what a client knows of one transfer in the end.
type result struct {
	attempts int
	replayed bool
	unknown  bool // its attempts ran out
	outcome  idem.Outcome
}

type sender func(ctx context.Context, req bank.TransferRequest) result

// plainRetries sends no key, and tries again until it sees a 200.
func plainRetries(url string, client *http.Client) sender {
	try := func(ctx context.Context, req bank.TransferRequest) bool {
		ctx, cancel := context.WithTimeout(ctx, policy.AttemptTimeout)
		defer cancel()
		body, _ := json.Marshal(req)
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/Bank/Transfer", bytes.NewReader(body))
		response, err := client.Do(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	return func(ctx context.Context, req bank.TransferRequest) result {
		for attempt := 1; attempt <= policy.Attempts; attempt++ {
			if try(ctx, req) {
				return result{attempts: attempt, outcome: idem.Succeeded}
			}
			time.Sleep(policy.Delay(attempt, 0))
		}
		return result{attempts: policy.Attempts, unknown: true}
	}
}

// generatedClient retries under one key, and resolves a call whose attempts run out.
func generatedClient(url string, httpClient *http.Client) sender {
	transport := &resolveWatcher{Transport: idemhttp.NewTransport(url, idemhttp.WithClient(httpClient))}
	client := bank.NewBankClient(transport, idem.WithRetry(policy), idem.WithResolve())
	return func(ctx context.Context, req bank.TransferRequest) result {
		var info idem.CallInfo
		ctx = idem.ContextWithCallInfo(ctx, &info)
		_, err := client.Transfer(ctx, req)
		attempts := info.Attempts

		// Resolve crosses the same network, so a call can stay unknown. Sending it again is safe.
		for idem.OutcomeOf(err) == idem.Unknown && idem.Retryable(err) && ctx.Err() == nil {
			_, err = client.Transfer(idem.ContextWithKey(ctx, idem.KeyOf(err)), req)
			attempts += info.Attempts
		}
		_, resolved := transport.keys.Load(info.Key)
		return result{attempts: attempts, replayed: info.Replayed && !resolved, unknown: resolved, outcome: idem.OutcomeOf(err)}
	}
}

// A resolveWatcher notes the keys that a client resolves, for the demo's table.
type resolveWatcher struct {
	idem.Transport
	keys sync.Map
}

func (w *resolveWatcher) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	if req.Op == idem.OpResolve {
		w.keys.Store(req.Key, true)
	}
	return w.Transport.RoundTrip(ctx, req)
}
