package idem_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
)

type journal []string

func (j *journal) Observe(ctx context.Context, a idem.Activity) (context.Context, func(idem.Ending)) {
	if a.Kind == idem.ActivityAttempt {
		a.Header["Trace"] = []string{fmt.Sprint(a.Attempt)}
	}
	return ctx, func(e idem.Ending) {
		*j = append(*j, fmt.Sprintf("%d %s.%s %s %v ran=%v replayed=%v err=%v", a.Kind, a.Service, a.Method, a.Key, a.Header["Trace"], e.Executed, e.Replayed, e.Err))
	}
}

func TestObserverSeesALostReply(t *testing.T) {
	inBubble(t, "tx", func(t *testing.T) {
		var seen journal
		s := newShop(t, idem.Dedupe{}, nil, idem.WithObserver(&seen))
		client := idem.NewClient(transportFunc(func(ctx context.Context, req idem.Request) (idem.Response, error) {
			response, err := s.server.RoundTrip(ctx, req)
			if !response.Replayed {
				return idem.Response{}, lost.err
			}
			return response, err
		}), idem.WithObserver(&seen))
		if _, err := s.Call(idem.ContextWithKey(t.Context(), "k"), client, charge{}); err != nil {
			t.Fatal(err)
		}
		want := journal{
			"3 Shop.Charge k [1] ran=true replayed=false err=<nil>",
			"2 Shop.Charge k [1] ran=false replayed=false err=connection reset",
			"3 Shop.Charge k [2] ran=false replayed=true err=<nil>",
			"2 Shop.Charge k [2] ran=false replayed=true err=<nil>",
			"1 Shop.Charge k [] ran=false replayed=true err=<nil>",
		}
		if !slices.Equal(seen, want) {
			t.Errorf("got %q", seen)
		}
	})
}
