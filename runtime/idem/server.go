package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/fingerprint"
	"github.com/idemgen/idemgen/runtime/internal/keyheader"
	"github.com/idemgen/idemgen/runtime/internal/setup"
)

// A Scope says whose call this is: a tenant or an account, as the server has
// authenticated it. Keys are compared only within a scope, of at most 255 bytes.
// An error refuses the call with [ErrNoScope], or with [ErrUnavailable] if it
// wraps that. A [ModeNone] method has no key, and needs no scope.
type Scope func(ctx context.Context) (string, error)

// Unscoped is the [Scope] of a service whose callers may see each other's replies.
func Unscoped(context.Context) (string, error) { return "", nil }

// A Service is a generated server wrapper, or a [*Server].
type Service interface {
	IdemServer() *Server
}

// A Server claims a call's key, runs its handler and records the answer, so that
// a duplicate gets that answer again. All that it knows of a key is in the store,
// which any number of servers may share. It is safe for concurrent use.
type Server struct {
	store    Store
	txStore  TxStore // nil if store has no transactions
	scope    Scope
	handlers map[route]Handler

	worker    stepsWorker          // It is nil unless an option gave one.
	acceptors map[route]acceptFunc // The worker has given one for each steps method.

	logger             *slog.Logger
	observer           Observer
	checks             []func(context.Context, Incoming) error
	maxReplyBytes      int
	strict             bool
	missingKeysAllowed bool

	inFlight        inFlight
	lateReleases    atomic.Int32 // See serverCall.release.
	nextOverloadLog atomic.Int64 // in Unix seconds
}

type route struct{ service, method string }

// NewServer returns a server for generated code to wrap. It refuses a [ModeTx]
// method on a store without transactions, and a [ModeSteps] method without a worker.
// If every method has [ModeNone], store and scope may be nil.
func NewServer(store Store, scope Scope, handlers []Handler, opts ...ServerOption) (*Server, error) {
	s := &Server{store: store, scope: scope, handlers: map[route]Handler{}, acceptors: map[route]acceptFunc{}, maxReplyBytes: 4 << 20}
	s.txStore, _ = store.(TxStore)
	for _, opt := range opts {
		if worker, ok := opt.(stepsWorker); ok {
			s.worker = worker
		} else {
			opt.applyToServer(s)
		}
	}
	var errs []error
	for _, handler := range handlers {
		d := handler.declared()
		if err := s.validate(d); err != nil {
			errs = append(errs, fmt.Errorf("idem: %s: %w", d, err))
		}
		s.handlers[route{d.service, d.name}] = handler
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, handler := range handlers {
		if d := handler.declared(); d.dedupe.Mode == ModeSteps {
			if err := s.handToWorker(handler); err != nil {
				return nil, fmt.Errorf("idem: %s: %w", d, err)
			}
		}
	}
	return s, nil
}

func (s *Server) validate(d *declaration) error {
	for _, declared := range d.errors {
		if err := declared.validate(); err != nil {
			return err
		}
	}
	switch dedupe := d.dedupe; {
	case d.service == "" || d.name == "" || max(len(d.service), len(d.name)) > maxNameBytes:
		return fmt.Errorf("the names of a service and a method must each have 1 to %d bytes", maxNameBytes)
	case s.handlers[route{d.service, d.name}] != nil:
		return errors.New("the method has two handlers")
	case dedupe.Mode < ModeTx || dedupe.Mode > ModeSteps || min(dedupe.TTL, dedupe.HandlerTimeout, dedupe.Lease, dedupe.RecoverFor) < 0:
		return fmt.Errorf("%+v has an unknown mode or a negative duration", dedupe)
	case dedupe.Mode == ModeNone:
		return nil
	case s.store == nil:
		return errors.New("the store is nil")
	case s.scope == nil:
		return errors.New("the scope is nil; if all callers are one, pass idem.Unscoped")
	case dedupe.Mode == ModeTx && s.txStore == nil:
		return fmt.Errorf("mode=tx needs a store with transactions, and %T has none; use a SQL store, or declare mode=lease", s.store)
	case dedupe.Mode == ModeSteps && d.adapted:
		return errAdaptedSteps
	case dedupe.Mode == ModeSteps && s.worker == nil:
		return errNoWorker
	}
	return setup.FaultOf(s.store)
}

// IdemServer returns s.
func (s *Server) IdemServer() *Server { return s }

// RoundTrip serves one encoded request, for a network handler or as a [Transport]
// in process. It returns when the handler does, even if ctx ends first.
// The error is always nil.
func (s *Server) RoundTrip(ctx context.Context, req Request) (Response, error) {
	handler := s.handlers[route{req.Service, req.Method}]
	if handler == nil || req.Op != OpCall && handler.declared().dedupe.Mode == ModeNone {
		// Not observed: these names are the caller's, and would flood metrics.
		return Response{Problem: explain(ErrNoMethod, "there is no %s of %q in %q", req.Op, req.Method, req.Service)}, nil
	}
	call := s.newCall(handler.declared(), req.Key)
	ctx, call.keyHeader = keyheader.TakeNote(ctx)
	return call.observed(ctx, req, func(ctx context.Context) Response {
		switch req.Op {
		case OpCall:
			return handler.serveEncoded(ctx, call, req.Body)
		case OpLookup, OpResolve:
			return call.query(ctx, req)
		}
		return Response{Problem: explain(ErrBadRequest, "operation %s is unknown", req.Op)}
	}), nil
}

func (s *Server) exchange(ctx context.Context, d *declaration, req Request, info *CallInfo) ([]byte, error) {
	response, _ := s.RoundTrip(ctx, req)
	return unpack(d, req.Key, response, info)
}

// unpack turns a response into what an in-process caller gets: no more than a remote one.
func unpack(d *declaration, key string, response Response, info *CallInfo) ([]byte, error) {
	*info = CallInfo{Key: key, Replayed: response.Replayed, Attempts: 1}
	if response.Problem != nil {
		return nil, errorFromProblem(d, key, response.Problem)
	}
	return response.Body, nil
}

// A serverCall is one request on its way through a server.
type serverCall struct {
	*Server
	method    *declaration
	claim     Claim
	keyHeader keyheader.Note
	executed  bool
	succeeded *handlerContext // of the handler's latest run, if that returned a result

	fingerprint fingerprint.Sum
	work        work
}

func (s *Server) newCall(d *declaration, key string) *serverCall {
	c := &serverCall{Server: s, method: d}
	c.claim.ID = RecordID{Key: key, Service: d.service, Method: d.name}
	return c
}

func (c *serverCall) observed(ctx context.Context, req Request, serve func(context.Context) Response) Response {
	ctx, end := observe(ctx, c.observer, req.activity(ActivityServe))
	response := c.serveUnlessDraining(ctx, serve)
	if response.Problem != nil {
		response.Problem.shortenToFit(c.maxReplyBytes)
	}
	end(Ending{Err: response.err(), Key: c.claim.ID.Key, Executed: c.executed, Replayed: response.Replayed})
	return response
}

// admitCall is admit for a call, which may do without a key.
func (c *serverCall) admitCall(ctx context.Context) *Problem {
	switch id := &c.claim.ID; {
	case c.method.dedupe.Mode == ModeNone:
		id.Key, c.keyHeader = "", keyheader.Note{}
		return nil
	case c.keyHeader.Unreadable != nil:
		return ProblemOf(c.keyHeader.Unreadable)
	case id.Key == "" && c.missingKeysAllowed:
		id.Key = NewKey()
	}
	return c.admit(ctx)
}

// admit checks the key, finds the scope, and readies the claim.
func (c *serverCall) admit(ctx context.Context) *Problem {
	id := c.claim.ID
	if problem := checkKey(id.Key); problem != nil {
		return problem
	}
	scope, err := c.scope(ctx)
	if err == nil && len(scope) > maxNameBytes {
		err = fmt.Errorf("the scope has %d bytes, and the limit is %d", len(scope), maxNameBytes)
	}
	if err != nil {
		c.log(ctx, slog.LevelWarn, "idem: no scope", err)
		if errors.Is(err, ErrUnavailable) {
			return ProblemOf(ErrUnavailable)
		}
		return ProblemOf(ErrNoScope)
	}
	id.Scope = scope
	c.claim = newClaim(id, c.method.dedupe)
	return nil
}

// fail logs the cause, and answers with none of its text.
func (c *serverCall) fail(ctx context.Context, reserved error, message string, cause error) Response {
	c.log(ctx, slog.LevelError, message, cause)
	return refuse(reserved)
}

func (c *serverCall) storeFailed(ctx context.Context, cause error) Response {
	if ctx.Err() != nil {
		return refuse(ErrUnavailable) // the caller left, which is no fault of the store
	}
	if turnedAway(cause) {
		// A line for every refusal would add to the load.
		const secondsBetweenLines = 10
		now, next := time.Now().Unix(), c.nextOverloadLog.Load()
		if now >= next && c.nextOverloadLog.CompareAndSwap(next, now+secondsBetweenLines) {
			c.log(ctx, slog.LevelWarn, "idem: the store is turning calls away", cause)
		}
		return Response{Problem: ProblemOf(cause)}
	}
	return c.fail(ctx, ErrUnavailable, "idem: store failed", cause)
}

func (c *serverCall) log(ctx context.Context, level slog.Level, message string, cause error) {
	c.logAbout(ctx, c.claim.ID, level, message, cause)
}

func (s *Server) logAbout(ctx context.Context, id RecordID, level slog.Level, message string, cause error) {
	cmp.Or(s.logger, slog.Default()).Log(ctx, level, message,
		"service", id.Service, "method", id.Method, "scope", id.Scope, "key", id.Key, "error", cause)
}

func refuse(reserved error) Response { return Response{Problem: ProblemOf(reserved)} }
