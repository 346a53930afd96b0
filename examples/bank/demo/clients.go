package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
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

// generatedClient retries under one key, and resolves a call that stays unknown.
func generatedClient(url string, httpClient *http.Client) sender {
	client := bank.NewBankClient(idemhttp.NewTransport(url, idemhttp.WithClient(httpClient)), idem.WithRetry(policy))
	return func(ctx context.Context, req bank.TransferRequest) result {
		var info idem.CallInfo
		_, err := client.Transfer(idem.ContextWithCallInfo(ctx, &info), req)
		r := result{attempts: info.Attempts, replayed: info.Replayed, unknown: idem.OutcomeOf(err) == idem.Unknown}

		// Resolve crosses the same network, so it may need asking again.
		for idem.Retryable(err) && idem.OutcomeOf(err) == idem.Unknown && ctx.Err() == nil {
			_, err = client.ResolveTransfer(ctx, idem.KeyOf(err))
		}
		r.outcome = idem.OutcomeOf(err)
		return r
	}
}
