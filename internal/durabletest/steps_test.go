package durabletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// checkout returns the usual handler: a transaction, a call outside, and another transaction.
func (f *fixture) checkout(charge func(ctx context.Context, key string) (string, error)) func(context.Context, string) (string, error) {
	return func(ctx context.Context, order string) (string, error) {
		if _, err := f.txStep(ctx, "reserve "+order); err != nil {
			return "", err
		}
		receipt, err := durable.Call(ctx, "charge", charge)
		if err != nil {
			_, undo := f.txStep(ctx, "release "+order)
			return "", cmp.Or(undo, err)
		}
		_, err = f.txStep(ctx, "confirm "+order)
		return receipt, err
	}
}

func charged(context.Context, string) (string, error) { return "receipt", nil }
func outage(context.Context, string) (string, error)  { return "", errOutage }

func TestHealthyCallIsAnsweredInItsRequest(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		p := start(f, longLease, f.checkout(charged))
		for range 2 {
			if got, err := p.call("key", "a"); got != "receipt" || err != nil {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		_, err := p.call("key", "b")
		wantError(t, err, idem.ErrKeyReused)
		f.wantEffects(1, "reserve a", "confirm a")
		f.wantEffects(0, "reserve b")
		f.wantNothingStored()
		f.lapse()
		f.wantRuns(p.worker, 0)
	})
}

func TestAnotherWorkerFinishesASpoiledRun(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		var firstKey string
		first := start(f, longLease, f.checkout(func(_ context.Context, key string) (string, error) {
			firstKey = key
			return "", errOutage
		}))
		first.leaveUnfinished("key", "a")
		f.wantEffects(0, "release a")

		first.leaveUnfinished("key", "a")
		_, err := first.lookup("key")
		wantError(t, err, idem.ErrInProgress)
		_, err = first.method.Resolve(t.Context(), first.server, "key", idem.Since(time.Now()))
		wantError(t, err, idem.ErrInProgress)

		second := start(f, longLease, f.checkout(func(ctx context.Context, key string) (string, error) {
			return fmt.Sprint(key, idem.HandlerScope(ctx), idem.HandlerKey(ctx)), nil
		}))
		f.lapse()
		f.wantRuns(second.worker, 1)
		first.wantAnswer("key", firstKey+tenant+"key")
		f.wantEffects(1, "reserve a", "confirm a")
		f.wantNothingStored()
	})
}

func TestRecordExpiresOnlyAfterItsAnswer(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		dedupe := longLease
		dedupe.TTL = time.Millisecond
		purge := func() int64 {
			removed, err := f.store.Purge(t.Context())
			must(t, err)
			return removed
		}
		dated := idem.NewKey()
		failing := start(f, dedupe, f.checkout(outage))
		failing.leaveUnfinished("key", "a")
		time.Sleep(5 * time.Millisecond)
		if removed := purge(); removed != 0 {
			t.Fatalf("%d unfinished calls were purged", removed)
		}

		working := start(f, dedupe, f.checkout(charged))
		f.lapse()
		f.wantRuns(working.worker, 1)
		sqltest.Eventually(t, "the answer to expire", func() bool { return purge() == 1 })

		// A key that carries a time keeps its record for as long as a copy of it could be accepted.
		dedupe.TTL = time.Minute
		working = start(f, dedupe, f.checkout(charged))
		_, err := working.call(dated, "b")
		must(t, err)
		record, err := f.store.Get(t.Context(), idem.RecordID{Key: dated, Scope: tenant, Service: "Shop", Method: "Order"})
		if must(t, err); record.Expires.Sub(record.Now).Round(time.Hour) != 24*time.Hour {
			t.Errorf("the record expires in %s; want a day", record.Expires.Sub(record.Now))
		}
	})
}

func TestFinalErrorOfTxStepIsRecordedWithoutItsWrites(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		runs, reservations := 0, 0
		p := start(f, longLease, func(ctx context.Context, _ string) (string, error) {
			_, err := durable.Tx(ctx, "reserve", func(ctx context.Context) (int, error) {
				reservations++
				return 0, cmp.Or(f.write(ctx, "reserved"), fmt.Errorf("wrapped: %w", shortage{Missing: 3}))
			})
			if short, _ := errors.AsType[shortage](err); short.Missing != 3 {
				t.Errorf("run %d got %v", runs, err)
			}
			if runs++; runs == 1 {
				return "", errOutage
			}
			return "", err
		})
		p.leaveUnfinished("key", "a")
		f.lapse()
		f.wantRuns(p.worker, 1)
		_, err := p.lookup("key")
		if short, _ := errors.AsType[shortage](err); short.Missing != 3 || idem.OutcomeOf(err) != idem.Failed || reservations != 1 {
			t.Errorf("after %d runs of the step, the answer is %v, which is %s", reservations, err, idem.OutcomeOf(err))
		}
		f.wantEffects(0, "reserved")
	})
}

func TestRunThatWasTakenOverRecordsNothing(t *testing.T) {
	levels := map[string]idem.Isolation{
		"read committed": idem.IsolationReadCommitted, "repeatable read": idem.IsolationRepeatableRead, "serializable": idem.IsolationSerializable,
	}
	onEveryStore(t, func(t *testing.T, f *fixture) {
		for level, isolation := range levels {
			for _, point := range []string{"before Tx", "in Tx", "before Call", "in Call", "before the answer"} {
				if point != "in Tx" || !f.hasOneWriter() {
					takeOverAt(t, f, point, level+", "+point, isolation)
				}
			}
		}
	})
}

// takeOverAt freezes a first run at one point. It wakes that while the second run
// is still unfinished, which is when only the fence stands in its way.
func takeOverAt(t *testing.T, f *fixture, point, key string, isolation idem.Isolation) {
	handler := func(name, pauseAt string, frozen pause) func(context.Context, string) (string, error) {
		at := func(here string) {
			if here == pauseAt {
				pauseAt = ""
				frozen.here()
			}
		}
		return func(ctx context.Context, _ string) (string, error) {
			at("before Tx")
			writer, txErr := durable.Tx(ctx, "reserve", func(ctx context.Context) (string, error) {
				err := f.write(ctx, name+key)
				at("in Tx")
				return name, err
			})
			at("before Call")
			caller, callErr := durable.Call(ctx, "charge", func(context.Context, string) (string, error) {
				if at("in Call"); name == "old" && strings.HasSuffix(point, "Tx") || name == "old" && point == "before Call" {
					t.Errorf("%s: the old run called the provider after it had been taken over", key)
				}
				return name, nil
			})
			at("before the answer")
			return writer + " " + caller + " " + name, cmp.Or(txErr, callErr)
		}
	}
	dedupe := longLease
	dedupe.Isolation = isolation
	oldPause, newPause := newPause(), newPause()
	older := start(f, dedupe, handler("old", point, oldPause))
	newer := start(f, dedupe, handler("new", "before Tx", newPause))

	first := inBackground(func() error { return errorOf(older.call(key, "")) })
	<-oldPause.reached
	f.lapse()
	second := inBackground(func() error { return errorOf(newer.worker.RunDue(t.Context())) })
	<-newPause.reached
	oldPause.resume()
	wantError(t, <-first, idem.ErrInProgress)
	newPause.resume()
	must(t, <-second)

	want := map[string]string{
		"before Tx": "new new new", "in Tx": "new new new", "before Call": "old new new", "in Call": "old new new", "before the answer": "old old new",
	}[point]
	newer.wantAnswer(key, want)
	if total := f.count("old"+key) + f.count("new"+key); total != 1 {
		t.Errorf("%s: the step committed %d times", key, total)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// Renewals write while the step's snapshot is open, which must not make its commit conflict.
func TestRenewalsKeepALongStep(t *testing.T) {
	onKinds(t, sqltest.Servers(), func(t *testing.T, f *fixture) {
		for _, isolation := range []idem.Isolation{idem.IsolationRepeatableRead, idem.IsolationSerializable} {
			tries, key := 0, fmt.Sprint(isolation)
			dedupe := idem.Dedupe{Lease: 150 * time.Millisecond, HandlerTimeout: time.Hour, Isolation: isolation}
			p := start(f, dedupe, func(ctx context.Context, _ string) (string, error) {
				return durable.Tx(ctx, "slow", func(ctx context.Context) (string, error) {
					tries++
					err := cmp.Or(f.sql.Read(ctx, "SELECT COUNT(*) FROM accounts", new(int)), f.write(ctx, key))
					dues := map[string]bool{}
					sqltest.Eventually(t, "two renewals", func() bool {
						var due string
						must(t, f.sql.Other.QueryRowContext(ctx, "SELECT CONCAT(due, '') FROM idem_records_pending").Scan(&due))
						dues[due] = true
						return len(dues) > 2
					})
					return "done", err
				})
			})
			if _, err := p.call(key, ""); err != nil || tries != 1 {
				t.Errorf("isolation %d: the step ran %d times, and gave %v", isolation, tries, err)
			}
			f.wantEffects(1, key)
		}
	})
}

func TestStepsRunConcurrently(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		const pairs = 3 * sqltest.PoolSize
		p := start(f, longLease, func(ctx context.Context, _ string) (string, error) {
			var steps, allCalling sync.WaitGroup
			allCalling.Add(pairs)
			errs := make([]error, 2*pairs)
			for i := range pairs {
				steps.Go(func() { _, errs[i] = f.txStep(ctx, fmt.Sprint("write ", i)) })
				steps.Go(func() {
					_, errs[pairs+i] = durable.Call(ctx, fmt.Sprint("call ", i), func(context.Context, string) (int, error) {
						allCalling.Done()
						allCalling.Wait()
						return i, nil
					})
				})
			}
			steps.Wait()
			return "done", errors.Join(errs...)
		})
		must(t, errorOf(p.call("key", "")))
		for i := range pairs {
			f.wantEffects(1, fmt.Sprint("write ", i))
		}
		f.wantNothingStored()
	})
}

func TestDeadlockedStepIsRunAgainAtOnce(t *testing.T) {
	onKinds(t, sqltest.Servers(), func(t *testing.T, f *fixture) {
		var tries atomic.Int32
		var bothLocked sync.WaitGroup
		bothLocked.Add(2)
		p := start(f, longLease, func(ctx context.Context, first int) (string, error) {
			return durable.Tx(ctx, "move", func(ctx context.Context) (string, error) {
				add := func(id int) error {
					return f.sql.Exec(ctx, f.sql.Param("UPDATE accounts SET balance = balance + 1 WHERE id = ?"), id)
				}
				err := add(first)
				if tries.Add(1) <= 2 {
					bothLocked.Done()
					bothLocked.Wait()
				}
				if err == nil {
					err = add(3 - first)
				}
				return "moved", err
			})
		})
		other := inBackground(func() error { return errorOf(p.call("one", 1)) })
		must(t, errors.Join(errorOf(p.call("two", 2)), <-other))
		if sum := f.sql.Number("SELECT SUM(balance) FROM accounts"); sum != 4 || tries.Load() < 3 {
			t.Errorf("after %d tries the balances add up to %d; want 4", tries.Load(), sum)
		}
	})
}

func TestStepThatIgnoresABrokenTransactionCommitsNothing(t *testing.T) {
	onKinds(t, sqltest.All(), func(t *testing.T, f *fixture) {
		tries := 0
		p := start(f, longLease, func(ctx context.Context, _ string) (string, error) {
			return durable.Tx(ctx, "careless", func(ctx context.Context) (string, error) {
				_ = f.write(ctx, "before")
				if tries++; tries == 1 {
					f.sql.BreakTx(func(query string) error { return f.sql.Exec(ctx, query) })
				}
				_ = f.write(ctx, "after")
				return fmt.Sprint("try ", tries), nil
			})
		})
		_, _ = p.call("key", "") // A lost deadlock is rerun at once, and anything else by the worker.
		f.lapse()
		must(t, errorOf(p.worker.RunDue(t.Context())))
		if f.sql.Dialect == sqlstore.SQLite { // It does not say whether the transaction was rolled back or committed.
			f.wantLogged("the call is stuck")
			f.wantEffects(0, "before", "after")
			return
		}
		p.wantAnswer("key", "try 2")
		f.wantEffects(1, "before", "after")
	})
}

func TestStepThatCommitsByItselfIsNotRunAgain(t *testing.T) {
	onKinds(t, sqltest.All(), func(_ *testing.T, f *fixture) {
		p := start(f, longLease, func(ctx context.Context, ending string) (string, error) {
			return durable.Tx(ctx, "careless", func(ctx context.Context) (string, error) {
				_ = f.write(ctx, ending)
				if _ = f.sql.Exec(ctx, "COMMIT"); ending == "returns" {
					return "", nil
				}
				return "", f.write(ctx, "after")
			})
		})
		p.leaveUnfinished("one", "returns")
		p.leaveUnfinished("two", "goes on")
		f.lapse()
		f.wantRuns(p.worker, 0)
		f.wantEffects(0, "after")
		f.wantLogged("the function ended its transaction")
	})
}

func TestStepWhoseCommitReplyIsLostIsNotRepeated(t *testing.T) {
	onKinds(t, sqltest.Servers(), func(t *testing.T, f *fixture) {
		tries := 0
		p := start(f, longLease, func(ctx context.Context, effect string) (string, error) {
			return durable.Tx(ctx, "reserve", func(ctx context.Context) (string, error) {
				err := f.write(ctx, effect)
				if tries++; tries == 2 {
					f.sql.LoseCommitReply()
				}
				return fmt.Sprint("try ", tries), err
			})
		})
		must(t, errorOf(p.call("healthy", "other"))) // Otherwise what is lost may be the reply to preparing the commit.
		p.leaveUnfinished("key", "reserved")
		f.lapse()
		f.wantRuns(p.worker, 1)
		p.wantAnswer("key", "try 2")
		f.wantEffects(1, "reserved")
	})
}

func TestNamesAndValuesAreStoredExactly(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		names := []string{"a", "A", "a ", "á", "a\x00", `'); DROP TABLE effects; --`, "$1 ?", strings.Repeat("é", 127) + "x"}
		largest := strings.Repeat("r", 1<<20-len(`""`))
		runs, executed := 0, 0
		p := start(f, longLease, func(ctx context.Context, req string) (string, error) {
			for _, name := range names {
				got, err := durable.Call(ctx, name, func(context.Context, string) (string, error) {
					executed++
					return name, nil
				})
				if got != name {
					t.Errorf("step %q gave %q, %v", name, got, err)
				}
			}
			large, err := durable.Tx(ctx, "large", func(context.Context) (string, error) { return largest, nil })
			if runs++; runs == 1 {
				return "", errors.New("an error with odd bytes: \x00\xff" + largest[:100_000])
			}
			return fmt.Sprint(len(req), large == largest), err
		})
		p.leaveUnfinished("key", largest+largest)
		f.log = logBuffer{}
		f.lapse()
		f.wantRuns(p.worker, 1)
		p.wantAnswer("key", fmt.Sprint(2*len(largest), true))
		if executed != len(names) {
			t.Errorf("%d steps ran %d times", len(names), executed)
		}
	})
}

func TestLapsedLeaseFromBeforeTheChangeOfModeIsSealed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		leased := &idem.Method[string, string]{Service: "Shop", Name: "Order", Dedupe: idem.Dedupe{Mode: idem.ModeLease}}
		server := f.newServer(leased.Handler(func(context.Context, string) (string, error) { return "", errOutage }))
		_, err := leased.Call(idem.ContextWithKey(t.Context(), "key"), server, "a")
		wantError(t, err, idem.ErrInternal)

		p := start(f, longLease, f.checkout(charged))
		sqltest.Eventually(t, "the record to be sealed", func() bool { return errors.Is(errorOf(p.call("key", "a")), idem.ErrIndeterminate) })
		f.wantEffects(0, "reserve a")
		f.wantNothingStored()
	})
}
