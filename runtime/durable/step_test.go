package durable_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
)

func TestMisusedStepRunsNothingAndLosesNothing(t *testing.T) {
	type step = func(ctx context.Context, name string) error
	for want, misuse := range map[string]func(context.Context, step) error{
		"has 0 bytes, and must have 1 to 255":   func(ctx context.Context, step step) error { return step(ctx, "") },
		"has 256 bytes, and must have 1 to 255": func(ctx context.Context, step step) error { return step(ctx, strings.Repeat("n", 256)) },
		"bytes of UTF-8":                        func(ctx context.Context, step step) error { return step(ctx, "\xff") },
		"used already":                          func(ctx context.Context, step step) error { return step(ctx, "reserve") },
		`inside step "outer"`: func(ctx context.Context, step step) error {
			return errorOf(durable.Tx(ctx, "outer", func(ctx context.Context) (int, error) { return 0, step(ctx, "inner") }))
		},
		"inside another step": func(ctx context.Context, step step) error {
			return errorOf(durable.Tx(ctx, "outer", func(context.Context) (int, error) { return 0, step(ctx, "inner") }))
		},
		"1000 steps already": func(ctx context.Context, step step) error {
			for i := range 999 {
				if _, err := txStep(ctx, fmt.Sprint(i), nil); err != nil {
					return errors.New("a step within the limit was refused")
				}
			}
			return step(ctx, "one more")
		},
	} {
		t.Run(want, func(t *testing.T) {
			inWorld(t, func(w *world) {
				reservations := 0
				reserve := func(ctx context.Context, req string) (string, error) {
					return durable.Tx(ctx, "reserve", func(context.Context) (string, error) {
						reservations++
						return req, nil
					})
				}
				w.deploy(func(ctx context.Context, req string) (string, error) {
					w.must(errorOf(reserve(ctx, req)))
					w.wantText(misuse(ctx, func(ctx context.Context, name string) error {
						return errorOf(durable.Call(ctx, name, func(context.Context, string) (int, error) {
							w.Error("the step ran")
							return 0, nil
						}))
					}), want)
					return "the error is ignored", nil
				}).leaveUnfinished()
				w.wantUnfinished(idemops.Stuck, want)

				mended := w.deploy(func(ctx context.Context, req string) (string, error) {
					for _, step := range w.unfinished()[0].Progress.Steps {
						if step.Name != "reserve" {
							w.must(errorOf(txStep(ctx, step.Name, errOutage)))
						}
					}
					return reserve(ctx, req)
				})
				w.must(w.unfinished()[0].Resume(w.Context(), w.store))
				mended.recover()
				if mended.wantAnswer(theRequest, nil); reservations != 1 {
					w.Errorf("the first step ran %d times", reservations)
				}
			})
		})
	}
}

func TestStepNeedsARunningStepsHandler(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantText(errorOf(txStep(w.Context(), "a", nil)), "mode=steps")

		var kept context.Context
		r := w.deploy(func(ctx context.Context, _ string) (string, error) {
			kept = context.WithoutCancel(ctx)
			return "done", nil
		})
		w.must(errorOf(r.call()))
		w.wantText(errorOf(txStep(kept, "late", nil)), "after the handler had returned")
	})
}

func TestHandlerCalledFromAStepHasStepsOfItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		inner := &idem.Method[string, string]{Service: "Stock", Name: "Take", Dedupe: order.Dedupe}
		server := w.newServer(inner.Handler(func(ctx context.Context, _ string) (string, error) { return txStep(ctx, "same", nil) }),
			durable.WithWorker(w.newWorker()))
		r := w.deploy(func(ctx context.Context, _ string) (string, error) {
			return durable.Call(ctx, "same", func(ctx context.Context, key string) (string, error) {
				return inner.Call(idem.ContextWithKey(ctx, key), server, "")
			})
		})
		_, _ = r.call()
		r.wantAnswer("same", nil)
	})
}

// checkout undoes its reservation after any error of the charge, as the package's example does.
func checkout(charge func(ctx context.Context, key string) (string, error), releases *int) handler {
	return func(ctx context.Context, _ string) (string, error) {
		if _, err := txStep(ctx, "reserve", nil); err != nil {
			return "", err
		}
		id, err := durable.Call(ctx, "charge", charge)
		if err != nil {
			_, _ = durable.Tx(ctx, "release", func(context.Context) (int, error) {
				*releases++
				return 0, nil
			})
			return "", errDeclined
		}
		return id, nil
	}
}

func TestOnlyAFinalErrorLetsARunUndo(t *testing.T) {
	other := func(w *world, answer error) func(context.Context, string) (string, error) {
		method := &idem.Method[string, string]{Service: "Cards", Name: "Charge", Errors: declared}
		server := w.newServer(method.Handler(func(context.Context, string) (string, error) { return "", answer }))
		return func(ctx context.Context, key string) (string, error) {
			return method.Call(idem.ContextWithKey(ctx, key), server, "")
		}
	}
	own := func(_ *world, err error) func(context.Context, string) (string, error) {
		return func(context.Context, string) (string, error) { return "", err }
	}
	panics := func(_ *world, err error) func(context.Context, string) (string, error) {
		return func(context.Context, string) (string, error) { panic(err) }
	}
	for name, test := range map[string]struct {
		charge   func(*world, error) func(context.Context, string) (string, error)
		err      error
		releases int
	}{
		"a declared error":              {own, fmt.Errorf("wrapped: %w", errDeclined), 1},
		"Fail":                          {own, idem.Fail("no_card", "there is no such card"), 1},
		"an outage":                     {own, errOutage, 0},
		"a panic":                       {panics, errDeclined, 0},
		"a callee's declared failure":   {other, errDeclined, 1},
		"a callee's undeclared failure": {other, idem.Fail("no_card", "there is no such card"), 0},
		"a callee's outage":             {other, errOutage, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				releases, want := 0, map[int]idem.Outcome{0: idem.Unknown, 1: idem.Failed}[test.releases]
				if _, err := w.deploy(checkout(test.charge(w, test.err), &releases)).call(); idem.OutcomeOf(err) != want || releases != test.releases {
					w.Errorf("the call ended with %v after %d releases; want %v after %d", err, releases, want, test.releases)
				}
			})
		})
	}
}

func TestStepOutlivesItsContextAndTheAnswerWaitsForIt(t *testing.T) {
	inWorld(t, func(w *world) {
		var step sync.WaitGroup
		defer step.Wait()
		r := w.deploy(func(ctx context.Context, _ string) (string, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			started := make(chan struct{})
			step.Go(func() {
				_, _ = durable.Call(ctx, "slow", func(ctx context.Context, _ string) (int, error) {
					close(started)
					time.Sleep(time.Second)
					return 0, ctx.Err()
				})
			})
			<-started
			return "done", nil
		})
		start := time.Now()
		if got, err := r.call(); got != "done" || time.Since(start) != time.Second {
			w.Errorf("the call gave %q, %v after %s; want its answer after the step", got, err, time.Since(start))
		}
	})
}

func TestStepContextEndsWithItsRunAtNoCostInGoroutines(t *testing.T) {
	inWorld(t, func(w *world) {
		const children = 1000
		w.deploy(func(ctx context.Context, _ string) (string, error) {
			return durable.Tx(ctx, "slow", func(ctx context.Context) (string, error) {
				before, child := runtime.NumGoroutine(), ctx
				for range children {
					var cancel context.CancelFunc
					child, cancel = context.WithCancel(ctx)
					defer cancel()
				}
				if started := runtime.NumGoroutine() - before; started > children/2 {
					w.Errorf("%d children of a step's context started %d goroutines", children, started)
				}
				if <-child.Done(); !errors.Is(child.Err(), context.DeadlineExceeded) {
					w.Errorf("a child ended with %v; want the run's timeout", child.Err())
				}
				return "", child.Err()
			})
		}).leaveUnfinished()
	})
}
