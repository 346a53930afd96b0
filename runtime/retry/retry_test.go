package retry_test

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/retry"
)

func ExamplePolicy_Delay() {
	policy := retry.Default().With(retry.Policy{Backoff: time.Second})
	for n := 1; n <= 4; n++ {
		fmt.Println(policy.Delay(n, 1), "to", policy.Delay(n, 0))
	}
	// Output:
	// 500ms to 1s
	// 1s to 2s
	// 2s to 4s
	// 2.5s to 5s
}

func TestDelayNeverOverflows(t *testing.T) {
	policy := retry.Policy{Backoff: time.Hour, MaxBackoff: math.MaxInt64}
	previous := time.Duration(0)
	for n := 1; n < 200; n++ {
		delay := policy.Delay(n, 0)
		if delay < previous {
			t.Fatalf("retry %d waits %v, after %v", n, delay, previous)
		}
		previous = delay
	}
}

func TestWithKeepsUnsetFields(t *testing.T) {
	want := retry.Default()
	want.Attempts = 2
	if got := retry.Default().With(retry.Policy{Attempts: 2, Deadline: -1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBudget(t *testing.T) {
	budget := retry.NewBudget(10, 0.5)
	spendAll := func() int64 {
		var spent atomic.Int64
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				if budget.Spend() {
					spent.Add(1)
				}
			})
		}
		wg.Wait()
		return spent.Load()
	}
	for _, step := range []struct{ successes, want int64 }{{0, 10}, {0, 0}, {5, 2}, {1000, 10}} {
		for range step.successes {
			budget.Refill()
		}
		if got := spendAll(); got != step.want {
			t.Errorf("after %d successes: %d retries, want %d", step.successes, got, step.want)
		}
	}
}
