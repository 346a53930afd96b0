package idem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/idemgen/idemgen/runtime/internal/fingerprint"
	"github.com/idemgen/idemgen/runtime/internal/jsoncodec"
	"github.com/idemgen/idemgen/runtime/internal/keyheader"
	"github.com/idemgen/idemgen/runtime/internal/reply"
	"github.com/idemgen/idemgen/runtime/internal/seam"
)

// A Handler is a method with its implementation, as [Method.Handler] makes it.
type Handler interface {
	declared() *declaration
	serveEncoded(ctx context.Context, call *serverCall, body []byte) Response
	load(call *serverCall, request []byte) error
}

// Handler binds the method to its implementation, for [NewServer].
func (m *Method[Req, Res]) Handler(implementation func(context.Context, Req) (Res, error)) Handler {
	return &typedHandler[Req, Res]{m, m.declaration(), implementation}
}

type typedHandler[Req, Res any] struct {
	method         *Method[Req, Res]
	declaration    *declaration
	implementation func(context.Context, Req) (Res, error)
}

func (h *typedHandler[Req, Res]) declared() *declaration { return h.declaration }

func (h *typedHandler[Req, Res]) serveEncoded(ctx context.Context, call *serverCall, body []byte) Response {
	codec := h.method.codec()
	if call.strict && h.method.Codec == nil {
		codec = jsoncodec.Codec[Req, Res]{Strict: true}
	}
	decode := func() (Req, error) { return codec.DecodeRequest(body) }

	// Decoding can be costly, so a request is admitted first unless it holds its own key.
	if h.method.Key == nil {
		if problem := call.admitCall(ctx); problem != nil {
			return Response{Problem: problem}
		}
	}
	req, err := decode()
	if err != nil {
		return Response{Problem: explain(ErrBadRequest, "%v", err)}
	}
	if h.method.Key != nil {
		call.claim.ID.Key, call.keyHeader = h.method.Key(req), keyheader.Note{}
		if problem := call.admitCall(ctx); problem != nil {
			return Response{Problem: problem}
		}
	}
	// A handler may modify its request, so a rerun gets a new one.
	return h.serve(ctx, call, req, decode)
}

func (m *Method[Req, Res]) callServer(ctx context.Context, s *Server, req Req) (Res, error) {
	h, ok := s.handlers[route{m.Service, m.Name}].(*typedHandler[Req, Res])
	if !ok {
		return m.unsent(ctx, errorFromProblem(m.declaration(), "", ProblemOf(ErrNoMethod)))
	}
	key, _, err := m.keyOf(ctx, h.declaration, req)
	if err != nil {
		return m.unsent(ctx, err)
	}
	call := s.newCall(h.declaration, key)
	response := call.observed(ctx, Request{Service: m.Service, Method: m.Name, Key: key}, func(ctx context.Context) Response {
		if problem := call.admitCall(ctx); problem != nil {
			return Response{Problem: problem}
		}
		return h.serve(ctx, call, req, nil)
	})
	var info CallInfo
	body, err := unpack(h.declaration, call.claim.ID.Key, response, &info)
	return m.conclude(ctx, h.declaration, info, body, err)
}

// work runs a handler, and encodes its result. If the arguments can't be given
// to it again as they were, a rerun fails with errArgumentsChanged.
type work func(ctx context.Context, rerun bool) ([]byte, error)

var errArgumentsChanged = errors.New("the handler modified its arguments, so it can't be rerun")

// serve examines a call that has been admitted, and hands it to the protocol.
func (h *typedHandler[Req, Res]) serve(ctx context.Context, call *serverCall, req Req, decodeAgain func() (Req, error)) Response {
	appendCanonical := func(dst []byte) ([]byte, error) { return h.method.codec().AppendCanonical(dst, req) }
	if problem := call.examine(ctx, func() any { return req }, appendCanonical); problem != nil {
		return Response{Problem: problem}
	}
	given := call.fingerprint
	if inProcess := decodeAgain == nil; inProcess {
		if problem := h.fingerprintAsSent(ctx, call, req); problem != nil {
			return Response{Problem: problem}
		}
	}
	if h.declaration.dedupe.Mode == ModeSteps {
		return h.serveSteps(ctx, call, req)
	}
	call.work = func(ctx context.Context, rerun bool) ([]byte, error) {
		req := req
		if rerun {
			var err error
			if decodeAgain != nil {
				req, err = decodeAgain()
			}
			if sum, _ := h.fingerprint(req); err != nil || sum != given {
				return nil, errArgumentsChanged
			}
		}
		return h.invoke(ctx, req)
	}
	return call.serve(ctx)
}

// examine checks and fingerprints a call that has been admitted. It asks for the request
// only if there is a check, since that takes a copy on the heap.
func (c *serverCall) examine(ctx context.Context, request func() any, appendCanonical func([]byte) ([]byte, error)) *Problem {
	if len(c.checks) > 0 {
		if problem := c.check(ctx, OpCall, request()); problem != nil {
			return problem
		}
	}
	if problem := c.followMergedText(ctx, OpCall); problem != nil {
		return problem
	}
	if c.method.dedupe.Mode != ModeNone {
		var err error
		if c.fingerprint, err = fingerprint.Of(appendCanonical); err != nil {
			return explain(ErrBadRequest, "the request can't be encoded: %v", err)
		}
	}
	return nil
}

// invoke runs the implementation, and encodes its result.
func (h *typedHandler[Req, Res]) invoke(ctx context.Context, req Req) ([]byte, error) {
	res, err := h.implementation(ctx, req)
	if err != nil {
		return nil, err
	}
	body, err := h.method.codec().EncodeResult(res)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", seam.ErrUnrecordable, err.Error())
	}
	return body, nil
}

func (h *typedHandler[Req, Res]) fingerprint(req Req) (fingerprint.Sum, error) {
	return fingerprint.Of(func(dst []byte) ([]byte, error) { return h.method.codec().AppendCanonical(dst, req) })
}

// fingerprintAsSent gives a call in process the fingerprint that it would have over the
// wire, where the JSON codec mends a few values. Older servers record the fingerprint of
// the request as it was given, so a record that has that one still matches.
func (h *typedHandler[Req, Res]) fingerprintAsSent(ctx context.Context, call *serverCall, req Req) *Problem {
	if h.method.Codec != nil || h.declaration.dedupe.Mode == ModeNone {
		return nil
	}
	mended, changed := jsoncodec.MendFingerprinted(req)
	if !changed {
		return nil
	}
	sent, err := h.fingerprint(mended)
	if err != nil {
		return explain(ErrBadRequest, "the request can't be encoded: %v", err)
	}
	if sent == call.fingerprint {
		return nil
	}
	record, err := call.store.Get(ctx, call.claim.ID)
	if err != nil {
		return call.storeFailed(ctx, err).Problem
	}
	if !bytes.Equal(record.Fingerprint, call.fingerprint[:]) {
		call.fingerprint = sent
	}
	return nil
}

// run runs the handler, and returns the answer to record or why there is none.
// That may be a [*finalError], if the handler refuses without using up the key.
func (c *serverCall) run(ctx context.Context, mode Mode) (answer reply.Reply, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	rerun := c.executed
	c.executed, c.succeeded = true, nil
	answer = reply.Reply{Kind: reply.Success, Codec: c.method.codec}
	handlerCtx := c.newHandlerContext(ctx, mode)
	answer.Body, err = c.work(handlerCtx, rerun)
	if passed, ok := err.(*seam.Unrecorded); ok { //nolint:errorlint // An adapter returns it unwrapped.
		return reply.Reply{}, &finalError{&Problem{Status: passed.Status, Code: passed.Code}, true}
	}
	if err != nil {
		final, err := finalErrorOf(c.method.errors, err)
		switch {
		case err != nil:
			return reply.Reply{}, err
		case final.unrecorded && mode == ModeTx:
			return reply.Reply{}, final
		}
		answer.Kind, answer.Body = reply.Failure, final.Data
		answer.Status, answer.Code, answer.Detail = final.Status, final.Code, final.Detail
	}
	if err := checkSize(answer, c.maxReplyBytes); err != nil {
		return reply.Reply{}, err
	}
	if !answer.Failed() {
		c.succeeded = handlerCtx
	}
	return answer, nil
}
