package durable_test

// These tests show, with default settings, that work which fails, hangs or floods delays only itself.

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
)

type transportFunc func(context.Context, idem.Request) (idem.Response, error)

func (f transportFunc) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	return f(ctx, req)
}

var sent = idem.Response{Body: []byte(`"sent"`)}

func refusedWith(status int) idem.Response {
	return idem.Response{Problem: &idem.Problem{Status: status}}
}

// A post is an outbox whose worker is running, and logs nothing.
type post struct {
	*world
	worker *durable.Worker
	outbox *durable.Outbox
}

func (w *world) quietWorker() *durable.Worker {
	worker, err := durable.New(w.Context(), w.store, durable.WithLogger(slog.New(slog.DiscardHandler)))
	w.must(err)
	w.run(worker)
	return worker
}

func (w *world) newPost(to transportFunc, answer answerFunc, opts ...durable.OutboxOption) post {
	worker := w.quietWorker()
	outbox, err := durable.NewOutbox(worker, "mails", to, []durable.OutboxMethod{durable.Queued(sendMail, answer)}, opts...)
	w.must(err)
	return post{w, worker, outbox}
}

func (p post) queue(scope, mail string, n int) {
	p.must(p.worker.InTx(p.Context(), func(ctx context.Context) error {
		for range n {
			p.must(errorOf(durable.Enqueue(ctx, p.outbox, sendMail, mail)))
		}
		return nil
	}, durable.WithScope(scope)))
}

// wantWithin waits for a count to reach a number.
func (w *world) wantWithin(limit time.Duration, count *atomic.Int64, want int64) {
	w.Helper()
	for start := time.Now(); count.Load() < want; time.Sleep(limit / 100) {
		if time.Since(start) >= limit {
			w.Fatalf("after %s, %d of %d are done", limit, count.Load(), want)
		}
	}
}

func has(req idem.Request, text string) bool { return strings.Contains(string(req.Body), text) }

func forEach[T any](t *testing.T, cases map[string]T, test func(*world, T)) {
	for name, value := range cases {
		t.Run(name, func(t *testing.T) { inWorld(t, func(w *world) { test(w, value) }) })
	}
}

// These give the scope of the nth call.
var tenancies = map[string]func(n int) string{
	"no scope":           func(int) string { return "" },
	"four scopes":        func(n int) string { return fmt.Sprint(n % 4) },
	"a scope for a call": func(n int) string { return fmt.Sprint(n) },
}

func TestGoodEntriesPassAnyNumberThatFail(t *testing.T) {
	forEach(t, tenancies, func(w *world, scopeOf func(int) string) {
		const bad = 3000
		var good, tried atomic.Int64
		var seen sync.Map
		p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
			time.Sleep(20 * time.Millisecond)
			if has(req, "good") {
				good.Add(1)
				return sent, nil
			}
			if _, again := seen.LoadOrStore(req.Key, true); !again {
				tried.Add(1)
			}
			return refusedWith(401), nil
		}, nil)
		for n := range bad {
			p.queue(scopeOf(n), "bad", 1)
		}
		w.wantWithin(time.Minute, &tried, bad)
		for round, pause := range []time.Duration{0, time.Minute} {
			time.Sleep(pause)
			p.queue(scopeOf(0), "good", 100)
			w.wantWithin(5*time.Second, &good, int64(100*round+100))
		}
	})
}

func TestEntryThatNeedsSeveralTriesIsFoundAmongOldOnesThatFail(t *testing.T) {
	inWorld(t, func(w *world) {
		var tries atomic.Int64
		p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
			if has(req, "flaky") && tries.Add(1) == 4 {
				return sent, nil
			}
			return refusedWith(401), nil
		}, nil)
		p.queue("", "bad", 1000)
		time.Sleep(time.Hour)
		p.queue("", "flaky", 1)
		w.wantWithin(2*time.Minute, &tries, 4)
	})
}

func TestEveryEntryOfALineGetsItsTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		var tries atomic.Int64
		p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
			if has(req, "flaky") && tries.Add(1) == 4 {
				return sent, nil
			}
			return refusedWith(503), nil
		}, nil)
		p.queue("", "older", 5)
		time.Sleep(10 * time.Minute)
		p.queue("", "flaky", 1)
		time.Sleep(time.Millisecond)
		p.queue("", "younger", 5)
		w.wantWithin(2*11*30*time.Second, &tries, 4) // Every second probe goes to the next of the eleven.
	})
}

func TestTenantThatIsBackDrainsAmongManyThatStayDown(t *testing.T) {
	inWorld(t, func(w *world) {
		var back atomic.Bool
		var done atomic.Int64
		p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
			if time.Sleep(20 * time.Millisecond); back.Load() && has(req, "returns") {
				done.Add(1)
				return sent, nil
			}
			return refusedWith(503), nil
		}, nil)
		p.queue("returns", "returns", 500)
		for n := range 200 {
			p.queue(fmt.Sprint(n), "stays down", 2)
		}
		time.Sleep(2 * time.Minute)
		back.Store(true)
		p.queue("returns", "returns", 1)
		w.wantWithin(time.Minute, &done, 501)
	})
}

func TestSlowRetriesOfManyTenantsLeaveSlotsForFirstTries(t *testing.T) {
	forEach(t, map[string]time.Duration{"second tries": 3 * time.Second, "later tries": 2 * time.Minute}, func(w *world, after time.Duration) {
		var done atomic.Int64
		var tried sync.Map
		p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
			if has(req, "healthy") {
				time.Sleep(10 * time.Millisecond)
				done.Add(1)
				return sent, nil
			}
			if _, isRetry := tried.LoadOrStore(req.Key, true); isRetry {
				time.Sleep(900 * time.Millisecond)
			}
			return refusedWith(503), nil
		}, nil)
		for n := range 400 {
			p.queue(fmt.Sprint(n), "stays down", 2)
		}
		time.Sleep(after)
		p.queue("healthy", "healthy", 2000)
		w.wantWithin(10*time.Second, &done, 2000) // In one slot they would take 20 seconds.
	})
}

func TestShortOutageEndsSoonAmongManyThatStayDown(t *testing.T) {
	type outage struct{ betweenOthersCalls, lasts time.Duration }
	forEach(t, map[string]outage{
		"of seconds":  {3 * time.Second, 3 * time.Second},
		"of a minute": {3 * time.Second, time.Minute},
		"of two tries, just after theirs started": {10 * time.Millisecond, 0},
	}, func(w *world, o outage) {
		var back atomic.Bool
		var done, tries, othersTries atomic.Int64
		p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
			if has(req, "stays down") {
				othersTries.Add(1)
			} else if tries.Add(1) > 2 && back.Load() {
				done.Add(1)
				return sent, nil
			}
			return refusedWith(503), nil
		}, nil)
		for n := range 600 {
			p.queue(fmt.Sprint(n%200), "stays down", 1)
			time.Sleep(o.betweenOthersCalls)
		}
		othersTries.Store(0)
		p.queue("stumbles", "stumbles", 1)
		time.Sleep(o.lasts)
		if back.Store(true); o.lasts == time.Minute && othersTries.Load() < 2 {
			w.Errorf("in a minute the others got %d tries; want every other probe", othersTries.Load())
		}
		w.wantWithin(time.Minute, &done, 1)
	})
}

func TestTenantWhoseReceiverHangsDelaysNoOther(t *testing.T) {
	byPartition := durable.WithPartition(func(req idem.Request) string { return string(req.Body) })
	forEach(t, map[string][]durable.OutboxOption{"by scope": nil, "by partition": {byPartition}}, func(w *world, opts []durable.OutboxOption) {
		var good atomic.Int64
		p := w.newPost(func(ctx context.Context, req idem.Request) (idem.Response, error) {
			if has(req, "hangs") {
				<-ctx.Done()
				return idem.Response{}, ctx.Err()
			}
			time.Sleep(20 * time.Millisecond)
			good.Add(1)
			return sent, nil
		}, nil, opts...)
		queue := func(tenant string, n int) {
			if opts == nil {
				p.queue(tenant, tenant, n)
			} else {
				p.queue("", tenant, n)
			}
		}
		queue("hangs", 1000)
		for round := range int64(20) {
			time.Sleep(3 * time.Second)
			queue("good", 50)
			w.wantWithin(time.Second, &good, 50*round+50)
		}
	})
}

// newShop returns a function that makes the nth call of a steps method, whose request is that number.
func (w *world) newShop(scopeOf func(int) string, implementation func(context.Context, int) (int, error)) func(n int) {
	method := &idem.Method[int, int]{Service: "Shop", Name: "Order", Dedupe: idem.Dedupe{Mode: idem.ModeSteps}}
	scope := func(ctx context.Context) (string, error) { return ctx.Value(tenantKey{}).(string), nil }
	server, err := idem.NewServer(w.store, scope, []idem.Handler{method.Handler(implementation)},
		durable.WithWorker(w.quietWorker()), idem.WithLogger(slog.New(slog.DiscardHandler)))
	w.must(err)
	return func(n int) {
		_, _ = method.Call(idem.ContextWithKey(context.WithValue(w.Context(), tenantKey{}, scopeOf(n)), fmt.Sprint(n)), server, n)
	}
}

func TestRunThatIgnoresItsContextLosesItsSlotAndIsNotRunAgainMeanwhile(t *testing.T) {
	inWorld(t, func(w *world) {
		const hanging = 40 // They are more than the slots.
		var hung, done atomic.Int64
		var failed sync.Map
		release := make(chan struct{})
		place := w.newShop(tenancies["no scope"], func(ctx context.Context, n int) (int, error) {
			return durable.Call(ctx, "charge", func(context.Context, string) (int, error) {
				// The first call hangs in its caller's request, and the others in the worker.
				if _, again := failed.LoadOrStore(n, true); !again && n > 0 {
					return 0, errOutage
				}
				if n < hanging {
					hung.Add(1)
					<-release
				}
				done.Add(1)
				return n, nil
			})
		})
		for n := range hanging {
			go place(n)
		}
		time.Sleep(time.Hour)
		for n := range 100 {
			place(hanging + n)
		}
		if w.wantWithin(time.Second, &done, 100); hung.Load() != hanging {
			w.Errorf("%d calls have %d runs that hang", hanging, hung.Load())
		}
		close(release)
		if time.Sleep(2 * time.Minute); len(w.unfinished()) != 0 {
			w.Errorf("%d calls are left after their runs have returned", len(w.unfinished()))
		}
	})
}

func TestLongCallTakesLittleMoreThanItsWork(t *testing.T) {
	type job struct {
		steps int
		each  time.Duration
	}
	forEach(t, map[string]job{"short steps": {1000, 1100 * time.Millisecond}, "long steps": {1000, 7 * time.Second}}, func(w *world, j job) {
		var done atomic.Int64
		go w.newShop(tenancies["no scope"], func(ctx context.Context, _ int) (int, error) {
			for i := range j.steps {
				_, err := durable.Call(ctx, fmt.Sprint("pay ", i), func(ctx context.Context, _ string) (int, error) {
					select {
					case <-ctx.Done():
						return 0, ctx.Err()
					case <-time.After(j.each):
						return i, nil
					}
				})
				if err != nil {
					return 0, err
				}
			}
			return int(done.Add(1)), nil
		})(0)
		w.wantWithin(time.Duration(j.steps)*j.each*12/10, &done, 1)
	})
}

func TestProgressStartsRecoverForAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		var done atomic.Int64
		start := time.Now()
		method := &idem.Method[int, int]{Service: "Shop", Name: "Order", Dedupe: idem.Dedupe{Mode: idem.ModeSteps, RecoverFor: 10 * time.Minute}}
		server := w.newServer(method.Handler(func(ctx context.Context, _ int) (int, error) {
			for i := range 5 { // Each step meets an outage of most of recover-for.
				var outage error
				if time.Since(start) < time.Duration(i)*8*time.Minute {
					outage = errOutage
				}
				if _, err := txStep(ctx, fmt.Sprint(i), outage); err != nil {
					return 0, err
				}
			}
			return int(done.Add(1)), nil
		}), durable.WithWorker(w.quietWorker()))
		_, _ = method.Call(idem.ContextWithKey(w.Context(), theKey), server, 0)
		w.wantWithin(34*time.Minute, &done, 1)
	})
}

func TestProxyThatSays404AfterAnOutageLeavesNothingStuck(t *testing.T) {
	inWorld(t, func(w *world) {
		var done atomic.Int64
		start := time.Now()
		w.newPost(func(context.Context, idem.Request) (idem.Response, error) {
			switch since := time.Since(start); {
			case since < 10*time.Minute:
				return refusedWith(503), nil
			case since < 10*time.Minute+30*time.Second:
				return refusedWith(404), nil
			}
			done.Add(1)
			return sent, nil
		}, nil).queue("", "mail", 500)
		w.wantWithin(11*time.Minute+30*time.Second, &done, 500)
	})
}

func TestProviderThatIsDownGetsAtMostThreeTimesItsTraffic(t *testing.T) {
	const perMinute = 6
	for outage, tenancies := range map[time.Duration]map[string]func(int) string{time.Hour: tenancies, 8 * time.Hour: {"no scope": tenancies["no scope"]}} {
		t.Run(outage.String(), func(t *testing.T) {
			forEach(t, tenancies, func(w *world, scopeOf func(int) string) {
				var requests atomic.Int64
				start := time.Now()
				place := w.newShop(scopeOf, func(ctx context.Context, n int) (int, error) {
					if _, err := txStep(ctx, "reserve", nil); err != nil {
						return 0, err
					}
					return durable.Call(ctx, "charge", func(context.Context, string) (int, error) {
						if requests.Add(1); time.Since(start) < outage {
							return 0, errOutage
						}
						time.Sleep(200 * time.Millisecond)
						return n, nil
					}, durable.KeyLasts(24*time.Hour))
				})
				for minute := range int(outage.Minutes()) {
					for n := range perMinute {
						place(minute*perMinute + n)
						time.Sleep(time.Minute / perMinute)
					}
					// It takes a few minutes to tell an outage from a hiccup.
					if got := requests.Swap(0); minute >= 5 && got > 3*perMinute {
						w.Fatalf("the provider got %d requests in minute %d", got, minute)
					}
				}
				if time.Sleep(time.Minute); len(w.unfinished()) != 0 {
					w.Errorf("%d calls are left a minute after the outage", len(w.unfinished()))
				}
			})
		})
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	told := idem.Response{Problem: &idem.Problem{Status: 429, RetryAfter: 10 * time.Minute}}
	t.Run("by all of a partition, and by no other", func(t *testing.T) {
		inWorld(t, func(w *world) {
			var limited, others atomic.Int64
			start := time.Now()
			p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
				time.Sleep(20 * time.Millisecond)
				if !has(req, "limited") {
					others.Add(1)
				} else if limited.Add(1); time.Since(start) < 10*time.Minute {
					return told, nil
				}
				return sent, nil
			}, nil)
			p.queue("a", "limited", 1000)
			time.Sleep(time.Minute)
			p.queue("b", "other", 10)
			w.wantWithin(time.Second, &others, 10)
			time.Sleep(8 * time.Minute)
			if refused := limited.Swap(0); refused > 16 {
				w.Errorf("the callee refused %d requests; want no more than were sent at once", refused)
			}
			w.wantWithin(70*time.Second, &limited, 1000)
		})
	})
	t.Run("by one entry alone, if it alone is told", func(t *testing.T) {
		inWorld(t, func(w *world) {
			var limited, others atomic.Int64
			p := w.newPost(func(_ context.Context, req idem.Request) (idem.Response, error) {
				if has(req, "limited") {
					limited.Add(1)
					return told, nil
				}
				others.Add(1)
				return sent, nil
			}, nil)
			p.queue("", "limited", 1)
			time.Sleep(25 * time.Minute)
			p.queue("", "other", 10)
			if w.wantWithin(time.Second, &others, 10); limited.Load() != 3 {
				w.Errorf("the entry was sent %d times in 25 minutes; want 3", limited.Load())
			}
		})
	})
	t.Run("by no other call of a steps method", func(t *testing.T) {
		inWorld(t, func(w *world) {
			var woken atomic.Int64
			place := w.newShop(tenancies["no scope"], func(ctx context.Context, n int) (int, error) {
				if n > 0 {
					return durable.Call(ctx, "mail", func(context.Context, string) (int, error) { return 0, told.Problem })
				}
				if err := durable.Sleep(ctx, "cooling-off", time.Minute); err != nil {
					return 0, err
				}
				return int(woken.Add(1)), nil
			})
			for n := range 3 {
				place(n)
			}
			w.wantWithin(time.Minute+2*time.Second, &woken, 1)
		})
	})
	t.Run("by a step", func(t *testing.T) {
		inWorld(t, func(w *world) {
			var tries atomic.Int64
			w.newShop(tenancies["no scope"], func(ctx context.Context, _ int) (int, error) {
				return durable.Call(ctx, "charge", func(context.Context, string) (int, error) {
					tries.Add(1)
					return 0, fmt.Errorf("charge: %w", told.Problem)
				})
			})(0)
			if time.Sleep(25 * time.Minute); tries.Load() != 3 {
				w.Errorf("the step ran %d times in 25 minutes; want 3", tries.Load())
			}
		})
	})
}

type (
	oldMail struct{ To string }
	newMail struct{ To, Language string }
)

// serveMail runs a worker that counts its sends, and returns a function that queues a mail.
func serveMail[Mail any](w *world, count *atomic.Int64) func(Mail) {
	method, worker := &idem.Method[Mail, string]{Service: "Mailer", Name: "Send"}, w.quietWorker()
	to := transportFunc(func(context.Context, idem.Request) (idem.Response, error) {
		time.Sleep(50 * time.Millisecond)
		count.Add(1)
		return sent, nil
	})
	outbox, err := durable.NewOutbox(worker, "mails", to, []durable.OutboxMethod{durable.Queued(method, func(context.Context, Mail, string, error) error { return nil })})
	w.must(err)
	return func(mail Mail) {
		ctx := durable.ContextWithSendTime(w.Context(), time.Now().Add(time.Hour))
		w.must(worker.InTx(ctx, func(ctx context.Context) error { return errorOf(durable.Enqueue(ctx, outbox, method, mail)) }))
	}
}

func TestWorkerThatCannotDecodeEntriesHidesNoneAndFindsItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		const backlog = 1600 // It takes 16 slots five seconds.
		var byOld, byNew atomic.Int64
		queueOld, queueNew := serveMail[oldMail](w, &byOld), serveMail[newMail](w, &byNew)
		for range backlog {
			queueNew(newMail{"a", "de"})
		}
		time.Sleep(time.Millisecond)
		queueOld(oldMail{"b"})
		time.Sleep(time.Hour)
		w.wantWithin(1200*time.Millisecond, &byOld, 1)
		for _, call := range w.unfinished() {
			if call.Status == idemops.Stuck || call.Progress.Attempts > 1 {
				w.Fatalf("an entry is %s after %d attempts", call.Status, call.Progress.Attempts)
			}
		}
		if w.wantWithin(6200*time.Millisecond, &byNew, backlog); byOld.Load() != 1 {
			w.Errorf("the old release sent %d entries; want only its own", byOld.Load())
		}
	})
}
