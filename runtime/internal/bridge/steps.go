package bridge

// This file describes a steps method to the worker that finishes its calls.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/idemgen/idemgen/runtime/internal/fingerprint"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// A Method is a steps method of a server.
type Method struct {
	Service, Name string
	Logger        *slog.Logger // It is nil if the server was given none.

	// Load decodes a stored request, and returns the handler that runs it. It fails unless
	// the decoded request has the given fingerprint.
	Load func(id ID, request, fingerprint []byte) (Handler, error)
}

// A Handler is a method's implementation, with the arguments for one run.
type Handler interface {
	// Run runs the handler. It returns the answer to record, or an error if the run has no final answer.
	Run(ctx context.Context) (reply.Reply, error)

	// Answered starts the work of idem.AfterCommit. Call it once the answer of Run is recorded.
	Answered(ctx context.Context)

	// Failure turns a step's final error into the result to record. It fails if the error is not final.
	Failure(err error) (reply.Reply, error)

	// ErrorOf is the reverse of Failure: it turns a recorded failure into the error that the step returns.
	ErrorOf(failure reply.Reply) error
}

// A RequestCodec is the part of an idem.Codec that reads requests.
type RequestCodec[Req any] interface {
	DecodeRequest(data []byte) (Req, error)
	AppendCanonical(dst []byte, req Req) ([]byte, error)
}

// ErrForeignRequest means that a stored request was written by a program with other types.
// It says no more, because a decoder's error may quote the request.
var ErrForeignRequest = errors.New("the stored request does not decode to its fingerprint, so it is left to another release")

// DecodeRequest decodes a request, and returns it with its fingerprint. It turns a panic into
// an error, because a panic in a user's UnmarshalJSON would otherwise crash a worker's process.
func DecodeRequest[Req any](codec RequestCodec[Req], data []byte) (req Req, sum fingerprint.Sum, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if req, err = codec.DecodeRequest(data); err == nil {
		sum, err = fingerprint.Of(func(dst []byte) ([]byte, error) { return codec.AppendCanonical(dst, req) })
	}
	return req, sum, err
}
