package claim

import (
	"context"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
)

func TestOnlyTheMethodsThatAskClaimLast(t *testing.T) {
	got := []bool{counterAdd.Dedupe.ClaimLast, counterReset.Dedupe.ClaimLast, counterPublish.Dedupe.ClaimLast, stockTake.Dedupe.ClaimLast, stockPut.Dedupe.ClaimLast}
	loopback.Want(t, got, []bool{true, false, false, true, false})
}

type stock struct{ taken int }

func (s *stock) Take(context.Context) (int, error) { s.taken++; return s.taken, nil }
func (s *stock) Put(context.Context) error         { return nil }

func TestARetryOfACallThatClaimsLastGetsTheFirstAnswer(t *testing.T) {
	client := NewStockClient(loopback.Serve(t, NewStockServer, Stock(&stock{})))
	for range 2 {
		loopback.Returns(t, 1, nil)(client.Take(idem.ContextWithKey(t.Context(), "order-1")))
	}
}
