package idem

// This file deals with the two readings of a merged header. Here "k, k" is the key k.
// But an older server takes the whole text for the key, and so does a caller who
// quotes it or asks about it. Either key may therefore have the call's record.

import (
	"context"

	"github.com/idemgen/idemgen/runtime/internal/keyheader"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// followMergedText moves a request whose header was merged to the whole text, if a
// call has been recorded under that.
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
		// The call must not start after it was aborted, but it may have run already.
		// An abort of the single key settles which: it is written only if that has no record.
		_, err = c.store.Insert(ctx, aborting(c.claimFor(c.claim.ID.Key)))
	}
	if err != nil {
		return c.storeFailed(ctx, err).Problem
	}
	return nil
}

// confirmFailure passes on the answer to a query, unless it says Failed of a key
// such as "k, k" whose call may have run as k.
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
