// Package bridge is what packages idem and durable know of each other, so that none
// of it has to be public. It can't name the types of idem, which imports it.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/idemgen/idemgen/runtime/internal/fingerprint"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// An ID converts to and from an idem.RecordID.
type ID struct {
	Key, Scope, Service, Method string
}

// A Method is a steps method of a server.
type Method struct {
	Service, Name string
	Logger        *slog.Logger // It is nil if the server was given none.

	// Load readies a run of a stored call. It fails unless the request decodes to the fingerprint.
	Load func(id ID, request, fingerprint []byte) (Handler, error)
}

// A Handler is a method's implementation, with the arguments for one run.
type Handler interface {
	// Run returns the answer to record, or why there is none.
	Run(ctx context.Context) (reply.Reply, error)

	// Answered starts the work that waited for that answer to be recorded.
	Answered(ctx context.Context)

	// Failure returns the result to record for a step's error. If that is not final, it returns an error.
	Failure(err error) (reply.Reply, error)

	// ErrorOf returns a recorded failure as the error of its step.
	ErrorOf(failure reply.Reply) error
}

// Package idem sets these functions, which deal with the values that it keeps in a context.
var (
	// NamedKey returns the key that ctx names for a call, if it names one, or why that is no key.
	NamedKey func(ctx context.Context) (key string, named bool, err error)

	// ActFor returns a context in which idem.HandlerKey and idem.HandlerScope give those of id.
	ActFor func(ctx context.Context, id ID) context.Context

	// EnterTx returns a context for a function that runs in a transaction, where the rules
	// of a tx handler hold. Once that has committed, committed starts the work of
	// idem.AfterCommit, with the values of the context that it is given.
	EnterTx func(ctx context.Context) (inTx context.Context, committed func(context.Context))

	// MayRunAgain reports whether ctx is that of a deduplicated handler whose answer is not recorded yet.
	MayRunAgain func(ctx context.Context) bool
)

// A RequestCodec is the part of an idem.Codec that reads requests.
type RequestCodec[Req any] interface {
	DecodeRequest(data []byte) (Req, error)
	AppendCanonical(dst []byte, req Req) ([]byte, error)
}

// ErrForeignRequest means that a stored request was written by a program with other types.
// It says no more, because a decoder's error may quote the request.
var ErrForeignRequest = errors.New("the stored request does not decode to its fingerprint, so it is left to another release")

// DecodeRequest returns an encoded request with its fingerprint. It takes a panic for an
// error, since in a worker nothing else would stop one in a user's UnmarshalJSON.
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
