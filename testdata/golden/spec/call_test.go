package spec

import (
	"context"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/testdata/golden/bank"
	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
)

type fromSpec struct{ Bank }

func (fromSpec) Transfer(_ context.Context, req TransferRequest) (Receipt, error) {
	if req.Amount > 100 {
		return Receipt{}, ErrInsufficientFunds
	}
	return Receipt{ID: int(req.Amount)}, nil
}
func (fromSpec) Payout(context.Context, PayoutRequest) error { return nil }
func (fromSpec) Balance(_ context.Context, req BalanceRequest) (int64, error) {
	return int64(len(req.Account)), nil
}

type fromGo struct{ bank.Bank }

func (fromGo) Transfer(_ context.Context, req bank.TransferRequest) (bank.Receipt, error) {
	if req.Amount > 100 {
		return bank.Receipt{}, bank.ErrInsufficientFunds
	}
	return bank.Receipt{ID: int(req.Amount)}, nil
}
func (fromGo) Balance(_ context.Context, account string) (int64, error) {
	return int64(len(account)), nil
}

func TestGoClientCallsSpecServer(t *testing.T) {
	client := bank.NewBankClient(loopback.Serve(t, NewBankServer, Bank(fromSpec{})))
	loopback.Returns(t, bank.Receipt{ID: 5}, nil)(client.Transfer(t.Context(), bank.TransferRequest{Amount: 5}))
	loopback.Returns(t, bank.Receipt{}, bank.ErrInsufficientFunds)(client.Transfer(t.Context(), bank.TransferRequest{Amount: 500}))
	loopback.Returns(t, int64(2), nil)(client.Balance(t.Context(), "ab"))
	loopback.Want(t, client.Payout(t.Context(), bank.PayoutRequest{PayoutID: "p"}), nil)
	loopback.Want(t, client.LookupPayout(t.Context(), "p"), nil)
}

func TestSpecClientCallsGoServer(t *testing.T) {
	client := NewBankClient(loopback.Serve(t, bank.NewBankServer, bank.Bank(fromGo{})))
	keyed := idem.ContextWithKey(t.Context(), "k")
	loopback.Returns(t, Receipt{ID: 5}, nil)(client.Transfer(keyed, TransferRequest{Amount: 5, TraceID: "a"}))
	loopback.Returns(t, Receipt{ID: 5}, nil)(client.Transfer(keyed, TransferRequest{Amount: 5, TraceID: "b"}))
	loopback.Returns(t, Receipt{}, ErrInsufficientFunds)(client.Transfer(t.Context(), TransferRequest{Amount: 500}))
	loopback.Returns(t, int64(2), nil)(client.Balance(t.Context(), BalanceRequest{Account: "ab"}))
}
