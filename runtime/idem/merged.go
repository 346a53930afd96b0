package idem

// This file deals with a key header that was sent twice, and that a client or a proxy has
// merged into "k, k". This server reads that as the key k. But an older server takes the
// whole text for the key, and so does this one if the text is quoted, or is the key of a
// Lookup or a Resolve. The call's record may therefore be under either key.

import (
	"context"

	"github.com/idemgen/idemgen/runtime/internal/keyheader"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// followMergedText makes the whole text of a merged header the request's key, if a call
// has already been recorded under that text.
func (c *serverCall) followMergedText(ctx context.Context, op Op) *Problem {
	if couldBeKey := c.keyHeader.Merged != "" && checkKey(c.keyHeader.Merged) == nil; !couldBeKey {
		return nil
	}
	whole := c.claimFor(c.keyHeader.Merged)
	record, err := c.store.Get(ctx, whole.ID)
	switch {
	case err != nil, record.State == StateAbsent:
	case !isAborted(record):
		c.claim = whole
	case op == OpCall:
		// The whole text has been aborted, so the call must not start now. But it may have run
		// already under the single key. Aborting that key too covers both cases, since the
		// abort is written only if the key has no record.
		_, err = c.store.Insert(ctx, abortedClaim(c.claimFor(c.claim.ID.Key)))
	}
	if err != nil {
		return c.storeFailed(ctx, err).Problem
	}
	return nil
}

// confirmFailure returns the answer to a Lookup or a Resolve, usually unchanged. If the answer
// is Failed and the key is like "k, k", it first checks that the call did not run under k.
func (c *serverCall) confirmFailure(ctx context.Context, req Request, answer Response) Response {
	key, merged := keyheader.RepeatedKey(c.claim.ID.Key)
	if !merged || c.method.keyInRequest || answer.Problem == nil || answer.Problem.Outcome() != Failed {
		return answer
	}
	// An abort is certain only once both keys are aborted. Any other failure needs no second record.
	aborted := answer.Problem.Is(ErrAborted)
	if !aborted {
		req.Op = OpLookup
	}
	single := &serverCall{Server: c.Server, method: c.method, claim: c.claimFor(key)}
	switch other := single.answerQuery(ctx, req).Problem; {
	case other == nil:
	case other.Outcome() == Failed, other.Is(ErrNoResult) && !aborted:
		return answer
	case !other.Recorded:
		return Response{Problem: other}
	}
	return Response{Problem: explain(ErrBadRequest,
		"the key repeats %q, which has a record of its own; if the call was sent with this text as a bare header, ask about that key", key)}
}

// claimFor returns a new claim of another key in the same scope.
func (c *serverCall) claimFor(key string) Claim {
	id := c.claim.ID
	id.Key = key
	return newClaim(id, c.method.dedupe)
}

func isAborted(record Record) bool {
	answer, err := reply.Decode(record.Reply)
	return err == nil && answer.Kind == reply.Aborted
}
