package idem

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// Incoming describes a request to the function of [WithCheck].
type Incoming struct {
	Op              Op
	Service, Method string

	// Key is empty for a [ModeNone] method.
	Key string

	// Scope is the caller's. A [ModeNone] method also serves callers who have no
	// scope, so there it is empty if the scope function is nil or fails.
	Scope string

	// Request holds the decoded arguments, which the check must not modify. It is
	// the method's one struct argument, or else a struct with a field for each
	// argument. It is nil for a Lookup or a Resolve. An argument declared as *T
	// comes as a *T, which may be nil. So choose by Method, and refuse a Request
	// of another type than expected: to skip it would let it through unchecked.
	Request any
}

// WithCheck runs check on every request, in every mode, before its key is claimed
// and before any record is replayed. It is the place for validation, and for
// permissions, which must hold for a replay, a Lookup and a Resolve too.
// Several checks run in the order given, until one fails.
//
// An error refuses the request and leaves the key as it was. It is never recorded
// and its outcome is [Unknown], since the request may be the retry of a success.
// The caller gets a declared error, [Fail] or a [*Problem] as it would from a
// handler. Wrap [ErrBadRequest], [ErrNoScope] or [ErrUnavailable] to answer with
// that. Any other error is logged, and is [ErrInternal], which clients retry.
func WithCheck(check func(ctx context.Context, in Incoming) error) ServerOption {
	return serverOption(func(s *Server) { s.checks = append(s.checks, check) })
}

// check runs the server's checks on a request that has been admitted.
func (c *serverCall) check(ctx context.Context, op Op, request any) (refusal *Problem) {
	if len(c.checks) == 0 {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			refusal = c.fail(ctx, ErrInternal, "idem: check failed", fmt.Errorf("panic: %v\n%s", cause, debug.Stack())).Problem
		}
	}()
	id := c.claim.ID
	in := Incoming{Op: op, Service: id.Service, Method: id.Method, Key: id.Key, Scope: id.Scope, Request: request}
	if c.method.dedupe.Mode == ModeNone && c.scope != nil {
		switch scope, err := c.scope(ctx); {
		case err == nil:
			in.Scope = scope
		case errors.Is(err, ErrUnavailable):
			return c.fail(ctx, ErrUnavailable, "idem: no scope", err).Problem
		}
	}
	for _, check := range c.checks {
		// Like a read, a check runs again on every retry, and must not inherit the key.
		if err := check(c.newHandlerContext(ctx, ModeNone), in); err != nil {
			return c.refusalFor(ctx, err)
		}
	}
	return nil
}

// refusalFor returns what the caller is told of a check's error.
func (c *serverCall) refusalFor(ctx context.Context, err error) *Problem {
	if translate := c.method.translateRefusal; translate != nil {
		err = translate(err)
	}
	final, err := finalErrorOf(c.method.errors, err)
	if err == nil {
		return final.Problem
	}
	for cause := range ownCauses(err) {
		switch own, ok := cause.(*Problem); { //nolint:errorlint // errors.As would also find another service's answer.
		case ok && (own.Is(ErrBadRequest) || own.Is(ErrNoScope)):
			return &Problem{Status: own.Status, Code: own.Code, Detail: own.Detail}
		case ok && own.Is(ErrUnavailable):
			return c.fail(ctx, ErrUnavailable, "idem: check failed", err).Problem
		}
	}
	return c.fail(ctx, ErrInternal, "idem: check failed", err).Problem
}
