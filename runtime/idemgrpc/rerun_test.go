package idemgrpc_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemgrpc"
	"github.com/idemgen/idemgen/runtime/idemgrpc/internal/bankpb"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var errDeadlock = errors.New("deadlock")

// A deadlockStore takes errDeadlock for a conflict between transactions.
type deadlockStore struct{ *memstore.Store }

type deadlockTx struct{ idem.Tx }

func (s deadlockStore) Begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	tx, record, err := s.Store.Begin(ctx, claim)
	if tx != nil {
		tx = deadlockTx{tx}
	}
	return tx, record, err
}

func (deadlockTx) Conflicted(err error) bool { return errors.Is(err, errDeadlock) }

// A feeBank modifies its request, and deadlocks twice.
type feeBank struct{ testBank }

func (b *feeBank) Transfer(_ context.Context, order *bankpb.Order) (*bankpb.Receipt, error) {
	if order.Amount++; b.runs.Add(1) <= 2 {
		return nil, errDeadlock
	}
	return &bankpb.Receipt{Number: order.GetAmount()}, nil
}

func TestARerunGetsTheRequestAsItWasSent(t *testing.T) {
	bank := new(feeBank)
	bank.serve(t, deadlockStore{memstore.New(memstore.WithPurgeInterval(0))}, bank, testMethods)
	receipt, err := bank.stockClient(t).Transfer(withKey(t.Context(), "k"), &bankpb.Order{Amount: 100})
	if check(t, err); receipt.GetNumber() != 101 || bank.runs.Load() != 3 {
		t.Errorf("got %v after %d runs", receipt, bank.runs.Load())
	}
}

func TestAHandlerRunsOnlyInItsOwnRequest(t *testing.T) {
	bank := startBank(t, testMethods, succeed)
	response, err := bank.dedupe.IdemServer().RoundTrip(t.Context(), idem.Request{Service: "idemgen.test.Bank", Method: "Payout", Key: "k"})
	if err != nil || !errors.Is(response.Problem, idem.ErrNoMethod) {
		t.Errorf("got %+v, %v", response, err)
	}
	_, err = idemgrpc.NewServer(bank.store, idem.Unscoped, []idemgrpc.Method{{Name: "idemgen.test.Bank", Dedupe: idem.Dedupe{Mode: idem.ModeSteps}}})
	if err == nil || !strings.Contains(err.Error(), "mode=steps needs a generated method") {
		t.Errorf("got %v", err)
	}
}
