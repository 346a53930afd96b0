package bank

import (
	"context"
	"errors"
	"testing"

	"github.com/idemgen/idemgen/internal/goldentest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
)

type counter struct{ runs int }

func (c *counter) Transfer(_ context.Context, req TransferRequest) (Receipt, error) {
	c.runs++
	switch req.From {
	case "poor":
		return Receipt{}, ErrInsufficientFunds
	case "nobody":
		return Receipt{}, ErrNoSuchAccount
	case "rich":
		return Receipt{}, &LimitError{Limit: 9}
	case "frozen":
		return Receipt{}, FrozenError{req.From}
	}
	return Receipt{ID: c.runs}, nil
}
func (c *counter) Payout(context.Context, PayoutRequest) error { c.runs++; return nil }
func (c *counter) Close(context.Context, int64) error          { c.runs++; return nil }
func (c *counter) Balance(_ context.Context, account string) (int64, error) {
	c.runs++
	return int64(len(account)), nil
}

func TestDeduplicates(t *testing.T) {
	impl := &counter{}
	client := connect(t, impl)
	keyed := idem.ContextWithKey(t.Context(), "k")
	for _, trace := range []string{"a", "b"} {
		loopback.Want(t, client.Payout(t.Context(), PayoutRequest{"p"}), nil)
		loopback.Want(t, client.Close(t.Context(), 7), nil)
		loopback.Returns(t, Receipt{3}, nil)(client.Transfer(keyed, TransferRequest{TraceID: trace}))
		loopback.Returns(t, int64(3), nil)(client.Balance(t.Context(), "abc"))
	}
	loopback.Want(t, impl.runs, 3+2)
	loopback.Returns(t, Receipt{3}, nil)(client.LookupTransfer(t.Context(), "k"))
	loopback.Want(t, client.LookupClose(t.Context(), "7"), nil)
	loopback.Want(t, client.ResolvePayout(t.Context(), "p"), nil)
	loopback.Returns(t, Receipt{}, idem.ErrAborted)(client.ResolveTransfer(t.Context(), idem.NewKey()))
}

func TestDeclaredErrors(t *testing.T) {
	client := connect(t, &counter{})
	_, err := client.Transfer(t.Context(), TransferRequest{From: "poor"})
	loopback.Want(t, errors.Is(err, ErrInsufficientFunds) && idem.ProblemOf(err).Status == 402, true)
	_, err = client.Transfer(t.Context(), TransferRequest{From: "rich"})
	limit, _ := errors.AsType[*LimitError](err)
	loopback.Want(t, limit, &LimitError{9})
	_, err = client.Transfer(t.Context(), TransferRequest{From: "frozen"})
	frozen, _ := errors.AsType[FrozenError](err)
	loopback.Want(t, frozen.Account+" "+idem.CodeOf(err), "frozen account.frozen")
}

func TestUnrecordedErrorsLeaveTheKeyFree(t *testing.T) {
	client, keyed := connect(t, &counter{}), idem.ContextWithKey(t.Context(), "k")
	for from, code := range map[string]string{"nobody": "no_such_account", "rich": "limit"} {
		_, err := client.Transfer(keyed, TransferRequest{From: from})
		loopback.Want(t, idem.CodeOf(err)+" "+idem.OutcomeOf(err).String(), code+" unknown")
	}
	loopback.Returns(t, Receipt{3}, nil)(client.Transfer(keyed, TransferRequest{From: "ann"}))
}

// connect also holds every request and reply to the OpenAPI document.
func connect(t *testing.T, impl Bank) *BankClient {
	return NewBankClient(idemhttp.NewTransport(loopback.Start(t, NewBankServer, impl), goldentest.Conforming(t, "bank.openapi.yaml")))
}
