package idem

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reply"
)

func (c *serverCall) lookup(ctx context.Context) Response {
	if problem := c.admit(ctx); problem != nil {
		return Response{Problem: problem}
	}
	record, err := c.store.Get(ctx, c.claim.ID)
	switch {
	case err != nil:
		return c.storeFailed(ctx, err)
	case record.State == StateAbsent, record.State == StateLapsed:
		return refuse(ErrNoResult)
	}
	return c.replay(ctx, record)
}

// resolve races the call for its key. If it wins, the call can never run.
func (c *serverCall) resolve(ctx context.Context, since time.Time) Response {
	if problem := c.admit(ctx); problem != nil {
		return Response{Problem: problem}
	}
	c.claim.State, c.claim.Reply = StateAnswered, reply.Reply{Kind: reply.Aborted}.Encode()

	// "Aborted" is true only if no earlier record can have been purged.
	ttl := c.method.dedupe.TTL
	ageKnown, tooEarly := !c.claim.NotAfter.IsZero() || ttl == Forever, ErrBadKey
	if !ageKnown && !since.IsZero() {
		// since is from the caller's clock, which may be ahead of the store's.
		margin := min(clockSkew, ttl/10)
		c.claim.NotBefore, c.claim.NotAfter = since.Add(-clockSkew), since.Add(ttl-margin)
		ageKnown, tooEarly = true, ErrBadRequest
	}

	var record Record
	var err error
	if ageKnown {
		record, err = c.store.Insert(ctx, c.claim)
	} else {
		record, err = c.store.Get(ctx, c.claim.ID)
	}
	switch {
	case err != nil:
		return c.storeFailed(ctx, err)
	case record.State == StateLapsed:
		return c.seal(ctx, record)
	case record.State != StateAbsent:
		return c.replay(ctx, record)
	case ageKnown:
		return c.answerOutsideWindow(record.Now, tooEarly)
	}
	return Response{Problem: explain(ErrBadRequest,
		`the key has no record and carries no time; say when it was first sent, with idem.Since or the member "since"`)}
}
