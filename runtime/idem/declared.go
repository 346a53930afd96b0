package idem

import (
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/jsoncodec"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// A DeclaredError is an //idem:error directive: an error that is a final answer.
// The caller gets its own text, and none from errors that wrap it.
type DeclaredError struct {
	code    string
	status  int
	match   func(cause error) error // the declared error that cause itself is, or nil
	encode  func(matched error) ([]byte, error)
	restore func(data []byte) error

	unrecorded bool
}

// DeclareSentinel declares an error value. [errors.Is] finds it at the caller.
func DeclareSentinel(sentinel error, code string, status int) DeclaredError {
	if sentinel == nil {
		return DeclaredError{code: code, status: status, restore: func([]byte) error { return nil }}
	}
	canCompare := reflect.ValueOf(sentinel).Comparable()
	return DeclaredError{
		code:   code,
		status: status,
		match: func(cause error) error {
			custom, ok := cause.(interface{ Is(error) bool })
			if canCompare && cause == sentinel || ok && custom.Is(sentinel) {
				return sentinel
			}
			return nil
		},
		encode:  func(error) ([]byte, error) { return nil, nil },
		restore: func([]byte) error { return sentinel },
	}
}

// DeclareType declares an error type, whose values travel as JSON.
// [errors.As] finds it at the caller, without the fields that JSON skips.
func DeclareType[E error](code string, status int) DeclaredError {
	return DeclaredError{
		code:   code,
		status: status,
		match: func(cause error) error {
			var matched E
			switch cause := any(cause).(type) {
			case E:
				return cause
			case *E:
				return *cause
			case interface{ As(any) bool }:
				if cause.As(&matched) {
					return matched
				}
			}
			return nil
		},
		encode:  func(matched error) ([]byte, error) { return jsoncodec.Marshal(new(matched.(E))) },
		restore: restore[E],
	}
}

// Unrecorded returns the declaration with record=false. When a [ModeTx] handler
// returns the error, its transaction rolls back and the key stays free for a
// corrected request. The caller gets the error and does not retry, but the outcome
// is [Unknown], because a delayed copy of the request could still succeed.
// A [ModeLease] handler can't free its key, so there the error is recorded.
func (e DeclaredError) Unrecorded() DeclaredError {
	e.unrecorded = true
	return e
}

func (e DeclaredError) validate() error {
	if e.match == nil {
		return fmt.Errorf("the error for code %q is nil; give it its value where it is declared", e.code)
	}
	return reply.CheckFailure(e.code, e.status)
}

// A finalError is an error of a handler or a check that is an answer for the caller.
type finalError struct {
	*Problem
	unrecorded bool // It is declared with record=false.
}

// finalErrorOf returns the answer that err is, or else err as the cause of a
// transient failure.
func finalErrorOf(declarations []DeclaredError, err error) (*finalError, error) {
	for cause := range ownCauses(err) {
		// Nothing is final that rests on a call without an answer. A read's answers
		// are never recorded, so they are Unknown too.
		call, ok := cause.(*callError)
		if ok && call.outcome == Unknown && (call.retryable || call.method.dedupe.Mode != ModeNone) {
			return nil, err
		}
	}
	for cause := range ownCauses(err) {
		for _, declared := range declarations {
			if matched := declared.match(cause); matched != nil {
				data, encodeErr := declared.encode(matched)
				if encodeErr != nil {
					return nil, fmt.Errorf("the declared error %q can't be encoded: %w", declared.code, encodeErr)
				}
				problem := &Problem{Status: declared.status, Code: declared.code, Detail: matched.Error(), Data: data}
				return &finalError{problem, declared.unrecorded}, nil
			}
		}
		if own, ok := cause.(*Problem); ok && reply.CheckFailure(own.Code, own.Status) == nil {
			problem := &Problem{Status: own.Status, Code: own.Code, Detail: own.Detail, Data: own.Data, RetryAfter: own.RetryAfter}
			return &finalError{Problem: problem}, nil
		}
	}
	return nil, err
}
