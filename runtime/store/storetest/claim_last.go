package storetest

import (
	"context"
	"errors"
	"sync"

	"github.com/idemgen/idemgen/runtime/idem"
)

// claimLastChecks also hold for a store that ignores [idem.Claim.Last].
var claimLastChecks = []check{
	{"DuplicateGetsTheRecordedAnswerHoweverItEnds", duplicateGetsTheRecordedAnswerHoweverItEnds},
	{"SharesKeysWithServersThatClaimFirst", sharesKeysWithServersThatClaimFirst},
	{"ResolveThatWinsStopsTheCommit", resolveThatWinsStopsTheCommit},
}

func duplicateGetsTheRecordedAnswerHoweverItEnds(e *env) {
	key := idem.NewKey()
	first := e.wantFresh(e.serve(setup{}).call(key))
	for _, ending := range []func(context.Context) error{
		failWith(nil), failWith(errInjected), failWith(errDeclined), func(context.Context) error { panic(errInjected) },
	} {
		for _, s := range []*service{e.serve(setup{before: ending}), e.serve(setup{after: ending})} {
			e.wantReplay(s.call(key), first)
			e.wantError(s.callWith(e.Context(), key, request{Amount: 2}), idem.Unknown, idem.ErrKeyReused)
		}
	}
	e.wantEffects(key, 1)
}

func sharesKeysWithServersThatClaimFirst(e *env) {
	for _, holderClaimsFirst := range []bool{true, false} {
		key, other := idem.NewKey(), e.serve(setup{claimFirst: !holderClaimsFirst})
		holder := e.hold(key, setup{claimFirst: holderClaimsFirst})
		during := spawnWhileHeld(e, holder.release, 1, func(int) result { return other.call(key) })[0]
		first := e.wantFresh(holder.finish())
		if during.err == nil {
			e.wantReplay(during, first)
		} else {
			e.wantError(during, idem.Unknown, idem.ErrInProgress)
		}
		other.wantAnswered(key, first)
		e.wantEffects(key, 1)
	}
}

// resolveThatWinsStopsTheCommit resolves a call whose handler has started, but has sent no statement yet.
func resolveThatWinsStopsTheCommit(e *env) {
	if e.singleWriter {
		e.Skip("Resolve would wait for the handler that waits for it")
	}
	for _, ending := range []error{nil, errDeclined} {
		key, resolver := idem.NewKey(), e.serve(setup{})
		resolve := sync.OnceValue(func() result { return resolver.resolve(key) })
		got := e.serve(setup{after: failWith(ending), before: func(context.Context) error {
			resolve()
			return nil
		}}).call(key)
		if errors.Is(resolve().err, idem.ErrInProgress) { // The store has claimed first.
			continue
		}
		e.wantError(resolve(), idem.Failed, idem.ErrAborted)
		e.wantError(got, idem.Failed, idem.ErrAborted)
		e.wantEffects(key, 0)
	}
}
