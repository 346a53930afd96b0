package bank_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
)

var (
	payment      = bank.TransferRequest{From: "alice", To: "bob", Amount: 10}
	firstReceipt = bank.Receipt{ID: 1, Balance: 990}
)

func wantBobToHave(t *testing.T, client bank.Bank, want int64) {
	t.Helper()
	alice, aliceErr := client.Balance(t.Context(), "alice")
	bob, bobErr := client.Balance(t.Context(), "bob")
	if err := errors.Join(aliceErr, bobErr); err != nil || bob != want || alice != 1000-want {
		t.Errorf("alice has %d and bob %d, %v; want bob to have %d", alice, bob, err, want)
	}
}

func TestConcurrentCopiesHaveOneEffect(t *testing.T) {
	for name, servers := range map[string]int{"one server": 1, "two processes on one file": 2} {
		t.Run(name, func(t *testing.T) {
			database, clients := newDatabase(t), make([]*bank.BankClient, servers)
			for i := range clients {
				clients[i], _ = startServer(t, database, "")
			}
			key := idem.NewKey()
			var executed atomic.Int32
			var wg sync.WaitGroup
			for i := range 100 {
				wg.Go(func() {
					var info idem.CallInfo
					ctx := idem.ContextWithCallInfo(idem.ContextWithKey(t.Context(), key), &info)
					if got, err := clients[i%servers].Transfer(ctx, payment); got != firstReceipt || err != nil {
						t.Errorf("got %+v, %v", got, err)
					}
					if !info.Replayed {
						executed.Add(1)
					}
				})
			}
			wg.Wait()
			if executed.Load() != 1 {
				t.Errorf("%d answers were not replays", executed.Load())
			}
			wantBobToHave(t, clients[0], 10)
		})
	}
}

func TestAKilledServerLeavesOneEffect(t *testing.T) {
	for death, committed := range map[string]int64{beforeCommit: 0, afterCommit: 10} {
		t.Run(death, func(t *testing.T) {
			database := newDatabase(t)
			client, server := startServer(t, database, death)
			_, lost := client.Transfer(t.Context(), payment)
			if idem.OutcomeOf(lost) != idem.Unknown {
				t.Fatalf("got %v", lost)
			}
			if err := server.Wait(); err == nil || err.Error() != "signal: killed" {
				t.Fatalf("the server ended with %v", err)
			}

			client, _ = startServer(t, database, "")
			wantBobToHave(t, client, committed)
			var info idem.CallInfo
			got, err := client.Transfer(idem.ContextWithCallInfo(idem.ContextWithKey(t.Context(), idem.KeyOf(lost)), &info), payment)
			if got != firstReceipt || err != nil || info.Replayed != (death == afterCommit) {
				t.Errorf("got %+v, %v, %+v", got, err, info)
			}
			wantBobToHave(t, client, 10)
		})
	}
}

func TestALostReplyIsReplayed(t *testing.T) {
	client, _ := startServer(t, newDatabase(t), beforeReply)
	var info idem.CallInfo
	got, err := client.Transfer(idem.ContextWithCallInfo(t.Context(), &info), payment)
	if got != firstReceipt || err != nil || !info.Replayed || info.Attempts != 2 {
		t.Errorf("got %+v, %v, %+v", got, err, info)
	}
	wantBobToHave(t, client, 10)
}

func TestARefusalUndoesItsWritesAndStands(t *testing.T) {
	client, _ := startServer(t, newDatabase(t), "")
	ctx, refund := idem.ContextWithKey(t.Context(), "refund"), bank.TransferRequest{From: "bob", To: "alice", Amount: 5}
	// Bob can pay by the second time, but a delayed duplicate must not succeed.
	for _, bobHas := range []int64{0, 10} {
		if _, err := client.Transfer(ctx, refund); !errors.Is(err, bank.ErrInsufficientFunds) || idem.OutcomeOf(err) != idem.Failed {
			t.Errorf("got %v", err)
		}
		wantBobToHave(t, client, bobHas)
		if _, err := client.Transfer(t.Context(), payment); err != nil {
			t.Fatal(err)
		}
	}
}
