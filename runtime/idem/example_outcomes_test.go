package idem_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/retry"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var errOverdrawn = errors.New("not enough money")

// withdrawal is what idemgen would generate for a method with one declared error.
var withdrawal = &idem.Method[int, int]{
	Service: "Account", Name: "Withdraw",
	Errors: []idem.DeclaredError{idem.DeclareSentinel(errOverdrawn, "overdrawn", 402)},
	Retry:  retry.Policy{Attempts: 3, Backoff: time.Millisecond},
}

// newAccount returns the server of an account that holds 100. A withdrawal returns the new balance.
func newAccount() *idem.Server {
	balance := 100
	server, err := idem.NewServer(memstore.New(), idem.Unscoped, []idem.Handler{
		withdrawal.Handler(func(_ context.Context, amount int) (int, error) {
			fmt.Println("the handler runs for", amount)
			if amount > balance {
				return 0, errOverdrawn
			}
			balance -= amount
			return balance, nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	return server
}

// A lossyNetwork loses some requests, and after those some replies.
type lossyNetwork struct {
	server                    *idem.Server
	lostRequests, lostReplies int
}

func (n *lossyNetwork) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	if n.lostRequests > 0 {
		n.lostRequests--
		return idem.Response{}, errors.New("timeout")
	}
	response, err := n.server.RoundTrip(ctx, req)
	if n.lostReplies > 0 {
		n.lostReplies--
		return idem.Response{}, errors.New("timeout")
	}
	return response, err
}

// The first reply is lost. The client retries under the same key, and gets the recorded answer.
func Example_lostReply() {
	client := idem.NewClient(&lossyNetwork{server: newAccount(), lostReplies: 1})

	var info idem.CallInfo
	balance, err := withdrawal.Call(idem.ContextWithCallInfo(context.Background(), &info), client, 30)
	fmt.Println(balance, err, "attempts:", info.Attempts, "replayed:", info.Replayed)
	// Output:
	// the handler runs for 30
	// 70 <nil> attempts: 2 replayed: true
}

// A declared error is an answer like any other, so a repeat gets it without running the
// handler. The key can't be used for other arguments.
func Example_finalError() {
	client := idem.NewClient(newAccount())
	ctx := idem.ContextWithKey(context.Background(), "order-17")

	for range 2 {
		_, err := withdrawal.Call(ctx, client, 500)
		fmt.Println(idem.OutcomeOf(err), errors.Is(err, errOverdrawn))
	}
	_, err := withdrawal.Call(ctx, client, 50)
	fmt.Println(idem.CodeOf(err))
	// Output:
	// the handler runs for 500
	// failed true
	// failed true
	// key_reused
}

// The money is withdrawn, but the replies to all three attempts are lost. Calling again
// under the same key gets the answer, where a new key would withdraw the money twice.
func ExampleOutcomeOf() {
	ctx := context.Background()
	client := idem.NewClient(&lossyNetwork{server: newAccount(), lostReplies: 3})

	_, err := withdrawal.Call(ctx, client, 30)
	fmt.Println(idem.OutcomeOf(err))

	if idem.OutcomeOf(err) == idem.Unknown && idem.Retryable(err) {
		balance, err := withdrawal.Call(idem.ContextWithKey(ctx, idem.KeyOf(err)), client, 30)
		fmt.Println(idem.OutcomeOf(err), balance)
	}
	// Output:
	// the handler runs for 30
	// unknown
	// succeeded 70
}

// All three attempts are lost on their way, though the client can't know that. It resolves
// the key, which makes the failure certain: even a request that arrives late does not run.
func ExampleWithResolve() {
	ctx, server := context.Background(), newAccount()
	client := idem.NewClient(&lossyNetwork{server: server, lostRequests: 3}, idem.WithResolve())

	_, err := withdrawal.Call(ctx, client, 30)
	fmt.Println(idem.OutcomeOf(err), idem.CodeOf(err))

	_, err = withdrawal.Call(idem.ContextWithKey(ctx, idem.KeyOf(err)), server, 30)
	fmt.Println("a late request:", idem.CodeOf(err))
	// Output:
	// failed aborted
	// a late request: aborted
}
