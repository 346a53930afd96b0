package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

// callChecks hold in both modes.
var callChecks = []check{
	{"RetryIsReplayed", retryIsReplayed},
	{"SimilarKeysAndScopesStayApart", similarKeysAndScopesStayApart},
	{"DeclaredErrorIsFinal", declaredErrorIsFinal},
	{"TransientFailureFreesTheKey", transientFailureFreesTheKey},
	{"HandlerOutlivesItsCaller", handlerOutlivesItsCaller},
	{"SimultaneousDuplicatesRunOnce", simultaneousDuplicatesRunOnce},
	{"DuplicatesOfASlowCallStarveNobody", duplicatesOfASlowCallStarveNobody},
	{"HolderFailsUnderWaitingDuplicates", holderFailsUnderWaitingDuplicates},
}

var txCallChecks = []check{
	{"CommitAcknowledgementLost", commitAcknowledgementLost},
	{"CommitReplyLostOnTheWire", commitReplyLostOnTheWire},
	{"HandlerIgnoresAFatalDatabaseError", handlerIgnoresAFatalDatabaseError},
	{"HandlerIgnoresItsTimeout", handlerIgnoresItsTimeout},
	{"NeverTakesALeaseRecord", txNeverTakesALeaseRecord},
}

func retryIsReplayed(e *env) {
	for _, padding := range []int{0, 1 << 20} {
		s, key := e.serve(setup{padding: padding}), idem.NewKey()
		first := e.wantFresh(s.call(key))
		if len(first.Padding) != padding {
			e.Fatalf("the reply has %d bytes of padding, want %d", len(first.Padding), padding)
		}
		e.wantError(s.callWith(e.Context(), key, request{Amount: 2}), idem.Unknown, idem.ErrKeyReused)
		e.serve(setup{}).wantAnswered(key, first)
		e.wantEffects(key, 1)
	}
}

func similarKeysAndScopesStayApart(e *env) {
	long := strings.Repeat("k", 254)
	for _, scope := range []string{"cafe", "CAFE", "café", "cafe ", long + "a", long + "b"} {
		s := e.serve(setup{scope: scope})
		for _, key := range []string{"key", "KEY", "key ", long + "a", long + "b"} {
			first := e.wantFresh(s.call(key))
			e.wantReplay(s.call(key), first)
		}
	}
}

func declaredErrorIsFinal(e *env) {
	key := idem.NewKey()
	e.wantError(e.serve(setup{after: failWith(errDeclined)}).call(key), idem.Failed, errDeclined)
	e.serve(setup{}).wantRecorded(key, idem.Failed, errDeclined)
	e.wantRuns(key, 1)
	if e.mode == idem.ModeTx {
		e.wantEffects(key, 0)
	}
}

// wantOneEffectOfTwoRuns follows a run that did not finish, and one that did.
func (e *env) wantOneEffectOfTwoRuns(key string) {
	e.Helper()
	e.wantRuns(key, 2)
	if e.mode == idem.ModeTx {
		e.wantEffects(key, 1)
	}
}

func transientFailureFreesTheKey(e *env) {
	healthy := e.serve(setup{})
	for _, fail := range []func(context.Context) error{failWith(errInjected), func(context.Context) error { panic(errInjected) }} {
		for range 5 { // If each failure leaked a connection, this would empty the pool.
			key := idem.NewKey()
			e.wantError(e.serve(setup{after: fail}).call(key), idem.Unknown, idem.ErrInternal)
			e.wantError(healthy.lookup(key), idem.Unknown, idem.ErrNoResult)
			healthy.wantAnswered(key, e.wantFresh(healthy.call(key)))
			e.wantOneEffectOfTwoRuns(key)
		}
	}
}

func handlerOutlivesItsCaller(e *env) {
	ctx, leave := context.WithCancel(e.Context())
	defer leave()
	s, key := e.serve(setup{after: func(ctx context.Context) error {
		leave()
		time.Sleep(20 * time.Millisecond) // This gives time to whatever watches the context.
		return ctx.Err()
	}}), idem.NewKey()
	s.wantAnswered(key, e.wantFresh(s.callWith(ctx, key, request{Amount: 1})))
	e.wantEffects(key, 1)
}

func simultaneousDuplicatesRunOnce(e *env) {
	for isolation := range idem.IsolationSerializable + 1 {
		s := e.serve(setup{dedupe: idem.Dedupe{Isolation: isolation}})
		for range 8 {
			key := idem.NewKey()
			first := e.wantOneRun(spawn(e, 6, func(int) result { return s.retry(key) })())
			// Replays contend with each other, but are never in progress.
			for _, replay := range spawn(e, 4, func(int) result { return s.call(key) })() {
				e.wantReplay(replay, first)
			}
			e.wantEffects(key, 1)
		}
	}
}

func duplicatesOfASlowCallStarveNobody(e *env) {
	const duplicates, others = 50, 10
	key := idem.NewKey()
	slow := e.hold(key, setup{})
	results := spawnWhileHeld(e, slow.release, duplicates+others, func(i int) result {
		if i < duplicates {
			return slow.call(key)
		}
		return slow.call(idem.NewKey())
	})
	first := e.wantFresh(slow.finish())
	served := 0
	for _, r := range results {
		switch {
		case r.err != nil:
			e.wantError(r, idem.Unknown, idem.ErrInProgress)
		case r.replayed:
			e.wantReplay(r, first)
		default:
			served++
		}
	}
	if served != others {
		e.Fatalf("%d calls ran beside the slow one, want %d", served, others)
	}
	slow.wantAnswered(key, first)
	e.wantEffects(key, 1)
}

func holderFailsUnderWaitingDuplicates(e *env) {
	for range 3 {
		key := idem.NewKey()
		holder := e.hold(key, setup{after: failWith(errInjected)})
		wait := spawn(e, 8, func(int) result { return holder.retry(key) })
		time.Sleep(30 * time.Millisecond) // If the duplicates are late, less is tested, but nothing fails.
		e.wantFailedRun(holder.finish())
		e.wantOneRun(wait())
		e.wantOneEffectOfTwoRuns(key)
	}
}

func commitAcknowledgementLost(e *env) {
	s, key := e.serve(setup{store: &interceptor{Store: e.Store, loseCommitReply: true}}), idem.NewKey()
	e.wantError(s.call(key), idem.Unknown, idem.ErrUnavailable)
	s.wantAnswered(key, result{receipt: receipt{Serial: 1}})
	e.wantEffects(key, 1)
}

func commitReplyLostOnTheWire(e *env) {
	if e.LoseCommitReply == nil {
		e.Skip("the Fixture has no LoseCommitReply")
	}
	healthy := e.serve(setup{})
	unlucky := e.serve(setup{after: func(context.Context) error {
		e.LoseCommitReply()
		return nil
	}})
	committed := false
	for range 5 {
		// Otherwise what is lost may be the reply to preparing the commit.
		e.wantFresh(healthy.call(idem.NewKey()))

		key := idem.NewKey()
		if first := unlucky.call(key); first.err != nil {
			e.wantError(first, idem.Unknown, idem.ErrUnavailable)
		}
		retry := healthy.retry(key)
		e.must(retry.err)
		e.wantEffects(key, 1)
		committed = committed || retry.replayed
	}
	if !committed {
		e.Fatal("LoseCommitReply never let a commit reach the database")
	}
}

func handlerIgnoresAFatalDatabaseError(e *env) {
	if e.BreakTx == nil {
		e.Skip("the Fixture has no BreakTx")
	}
	healthy := e.serve(setup{})
	for _, verdict := range []error{nil, errDeclined} {
		key := idem.NewKey()
		careless := e.serve(setup{after: func(ctx context.Context) error {
			if e.runsOf(key) > 1 {
				return errInjected // The server reruns a deadlock, and this keeps that run from succeeding.
			}
			e.BreakTx(ctx)
			_ = e.Write(ctx, effectName(key)) // Without a guard, MariaDB and SQLite would commit this by itself.
			return verdict
		}})
		got := careless.call(key)
		e.wantEffects(key, 0)
		if errors.Is(got.err, errDeclined) { // A rollback has undone all of the writes.
			healthy.wantRecorded(key, idem.Failed, errDeclined)
			continue
		}
		e.wantError(got, idem.Unknown, idem.ErrUnavailable, idem.ErrInternal)
		e.wantFresh(healthy.retry(key))
		e.wantEffects(key, 1)
	}
}

func handlerIgnoresItsTimeout(e *env) {
	key := idem.NewKey()
	stuck := e.hold(key, setup{dedupe: idem.Dedupe{HandlerTimeout: shortLease}, after: func(ctx context.Context) error {
		_ = e.Write(context.WithoutCancel(ctx), effectName(key))
		return nil
	}})
	receive(e, "the handler's context to end", stuck.handlerCtx.Done())
	healthy := e.serve(setup{})
	second := e.wantFresh(healthy.retry(key))
	e.wantFailedRun(stuck.finish())
	healthy.wantAnswered(key, second)
	e.wantOneEffectOfTwoRuns(key)
}

// txNeverTakesALeaseRecord is a method whose mode changes between deployments.
func txNeverTakesALeaseRecord(e *env) {
	s, key := e.serve(setup{}), idem.NewKey()
	leased := e.serveIn(idem.ModeLease, setup{after: func(context.Context) error {
		if got := s.callWith(e.Context(), key, request{Amount: 1}); !errors.Is(got.err, idem.ErrInProgress) {
			e.Errorf("under a live lease, got %s; want in_progress", got)
		}
		return fmt.Errorf("midway: %w", errInjected)
	}})
	e.wantError(leased.call(key), idem.Unknown, idem.ErrInternal)
	s.wantRecorded(key, idem.Unknown, idem.ErrIndeterminate)
	e.wantRuns(key, 1)
}
