package storetest

import (
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

// The first three wait for a lease, so they start first.
var leaseChecks = []check{
	{"RenewedWhileTheHandlerRuns", leaseIsRenewed},
	{"CrashIsTakenOverByOne", crashIsTakenOverByOne},
	{"LossCancelsTheHandler", lossCancelsTheHandler},
	{"StaleHolderCannotRecordOrRelease", staleHolderCannotRecordOrRelease},
	{"LapsedHolderMayStillRecord", lapsedHolderMayStillRecord},
	{"FailureAfterAnUnfinishedAttemptIsInDoubt", failureAfterAnUnfinishedAttemptIsInDoubt},
	{"NoRerunEndsIndeterminate", noRerunEndsIndeterminate},
	{"ResolveSealsALapsedLease", resolveSealsALapsedLease},
	{"AcknowledgementsLost", leaseAcknowledgementsLost},
}

// shortLease is for checks that wait for one. It survives a stall of two seconds.
const shortLease = 3 * time.Second

// lapse ends a lease behind its holder's back, as a long pause would.
func (e *env) lapse(key string) {
	e.Helper()
	record := e.get(idOf(key))
	e.mustUpdate(idem.Write{ID: record.ID, State: idem.StateLapsed, Token: record.Token, Fingerprint: record.Fingerprint, Keep: time.Hour},
		record.Token, idem.StateRunning)
}

// leaseIsRenewed has a TTL shorter than the handler, so that only the lease keeps the record.
func leaseIsRenewed(e *env) {
	const key = "undated"
	held := e.hold(key, setup{dedupe: idem.Dedupe{Lease: shortLease, TTL: moment}})
	for start := time.Now(); time.Since(start) < shortLease*4/3; time.Sleep(shortLease / 15) {
		e.purge()
		e.wantError(held.call(key), idem.Unknown, idem.ErrInProgress)
	}
	e.must(held.handlerCtx.Err())
	e.wantFresh(held.finish())
	e.wantRuns(key, 1)
}

func crashIsTakenOverByOne(e *env) {
	key := idem.NewKey()
	var reconnected atomic.Bool
	severed := &interceptor{Store: e.Store, beforeUpdate: func(idem.Update) error {
		if reconnected.Load() {
			return nil
		}
		return errInjected
	}}
	crashed := e.hold(key, setup{store: severed, dedupe: idem.Dedupe{Lease: shortLease}})
	receive(e, "the context of a handler that can't renew to end", crashed.handlerCtx.Done())
	e.eventually("the lease to lapse", func() bool { return e.get(idOf(key)).State == idem.StateLapsed })

	s := e.serve(setup{})
	e.wantError(s.callWith(e.Context(), key, request{Amount: 2}), idem.Unknown, idem.ErrKeyReused)
	takeover := e.wantOneRun(spawn(e, 16, func(int) result { return s.retry(key) })())
	e.wantRuns(key, 2)
	e.wantError(crashed.finish(), idem.Unknown, idem.ErrUnavailable)
	reconnected.Store(true)
	e.must(crashed.server.Drain(e.Context())) // Its late answer must change nothing.
	s.wantAnswered(key, takeover)
}

func lossCancelsTheHandler(e *env) {
	key := idem.NewKey()
	held := e.hold(key, setup{dedupe: idem.Dedupe{Lease: shortLease}})
	thief := newWrite(idOf(key), idem.StateRunning)
	e.mustUpdate(thief, e.get(thief.ID).Token, idem.StateRunning)
	receive(e, "the handler's context to end", held.handlerCtx.Done())
	e.wantStored(thief)
}

func staleHolderCannotRecordOrRelease(e *env) {
	for verdict, want := range map[error]error{nil: idem.ErrInProgress, errDeclined: idem.ErrInProgress, errInjected: idem.ErrInternal} {
		key := idem.NewKey()
		stale := e.hold(key, setup{after: failWith(verdict)})
		e.lapse(key)
		current := e.hold(key, setup{})
		e.wantError(stale.finish(), idem.Unknown, want)
		e.wantError(stale.call(key), idem.Unknown, idem.ErrInProgress)
		stale.wantAnswered(key, e.wantFresh(current.finish()))
		e.wantRuns(key, 2)
	}

	key := idem.NewKey()
	stale := e.hold(key, setup{})
	e.lapse(key)
	recorded := e.wantFresh(stale.call(key))
	e.wantReplay(stale.finish(), recorded)
}

func lapsedHolderMayStillRecord(e *env) {
	key := idem.NewKey()
	held := e.hold(key, setup{})
	e.lapse(key)
	held.wantAnswered(key, e.wantFresh(held.finish()))
}

func failureAfterAnUnfinishedAttemptIsInDoubt(e *env) {
	key := idem.NewKey()
	e.wantError(e.serve(setup{after: failWith(errInjected)}).call(key), idem.Unknown, idem.ErrInternal)
	declining := e.serve(setup{after: failWith(errDeclined)})
	got := declining.call(key)
	if e.wantError(got, idem.Unknown, errDeclined); !idem.ProblemOf(got.err).InDoubt {
		e.Fatalf("%s is not marked as in doubt", got)
	}
	declining.wantRecorded(key, idem.Unknown, errDeclined)
	e.wantRuns(key, 2)
}

func noRerunEndsIndeterminate(e *env) {
	noRerun := idem.Dedupe{NoRerun: true}
	failed, paused := idem.NewKey(), idem.NewKey()
	e.wantError(e.serve(setup{dedupe: noRerun, after: failWith(errInjected)}).call(failed), idem.Unknown, idem.ErrIndeterminate)

	held := e.hold(paused, setup{dedupe: noRerun})
	e.lapse(paused)
	e.wantError(held.call(paused), idem.Unknown, idem.ErrIndeterminate)
	e.wantError(held.finish(), idem.Unknown, idem.ErrIndeterminate)

	for _, key := range []string{failed, paused} {
		e.serve(setup{}).wantRecorded(key, idem.Unknown, idem.ErrIndeterminate) // This holds even if reruns are allowed later.
		e.wantRuns(key, 1)
	}
}

func resolveSealsALapsedLease(e *env) {
	released, paused := idem.NewKey(), idem.NewKey()
	e.wantError(e.serve(setup{after: failWith(errInjected)}).call(released), idem.Unknown, idem.ErrInternal)
	held := e.hold(paused, setup{})
	e.lapse(paused)
	for _, key := range []string{released, paused} {
		e.wantError(held.lookup(key), idem.Unknown, idem.ErrNoResult)
		e.wantState(idOf(key), idem.StateLapsed)
		e.wantError(held.resolve(key), idem.Unknown, idem.ErrIndeterminate)
	}
	e.wantError(held.finish(), idem.Unknown, idem.ErrIndeterminate)
	for _, key := range []string{released, paused} {
		held.wantRecorded(key, idem.Unknown, idem.ErrIndeterminate)
		e.wantRuns(key, 1)
	}
}

func leaseAcknowledgementsLost(e *env) {
	healthy, key := e.serve(setup{}), idem.NewKey()
	unlucky := e.serve(setup{store: &interceptor{Store: e.Store, loseInsertReply: true}})
	e.wantError(unlucky.call(key), idem.Unknown, idem.ErrUnavailable)
	e.wantRuns(key, 0)
	e.wantFresh(e.serve(setup{dedupe: idem.Dedupe{NoRerun: true}}).call(key))

	key = idem.NewKey()
	e.wantError(unlucky.call(key), idem.Unknown, idem.ErrUnavailable)
	e.wantError(healthy.resolve(key), idem.Failed, idem.ErrAborted)
	healthy.wantRecorded(key, idem.Failed, idem.ErrAborted)

	key = idem.NewKey()
	healthy.wantAnswered(key, e.wantFresh(e.serve(setup{store: &interceptor{Store: e.Store, loseUpdateReply: true}}).call(key)))
	e.wantRuns(key, 1)
}
