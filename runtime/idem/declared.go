package idem

import (
	"errors"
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

	dataType   reflect.Type // It is nil for a sentinel.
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
		encode:   func(matched error) ([]byte, error) { return jsoncodec.Marshal(new(matched.(E))) },
		restore:  restore[E],
		dataType: reflect.TypeFor[E](),
	}
}

// Unrecorded returns the declaration with record=false. When a [ModeTx] handler
// returns the error, its transaction rolls back and the key stays free for a
// corrected request. The caller gets the error and does not retry, but the outcome
// is [Unknown], because a delayed copy of the request could still succeed.
// The other modes can't free a key, so there the error is recorded.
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
	if restsOnUnknownCall(err) {
		return nil, err
	}
	for cause := range ownCauses(err) {
		if final, encodeErr := asDeclared(declarations, cause); final != nil || encodeErr != nil {
			return final, encodeErr
		}
		if own, ok := cause.(*Problem); ok && reply.CheckFailure(own.Code, own.Status) == nil {
			problem := &Problem{Status: own.Status, Code: own.Code, Detail: own.Detail, Data: own.Data, RetryAfter: own.RetryAfter}
			return &finalError{Problem: problem}, nil
		}
	}
	return nil, err
}

// finalErrorOfStep is finalErrorOf for a step's function. There another service's
// Failed answer counts too, if it is an error that this method declares.
func finalErrorOfStep(declarations []DeclaredError, err error) (*finalError, error) {
	final, transient := finalErrorOf(declarations, err)
	if transient == nil || restsOnUnknownCall(err) {
		return final, transient
	}
	for cause := range ownCauses(err) {
		if call, ok := cause.(*callError); ok && call.outcome == Failed {
			for answer := range ownCauses(errors.Join(call.Unwrap()...)) {
				if final, encodeErr := asDeclared(declarations, answer); final != nil || encodeErr != nil {
					return final, encodeErr
				}
			}
		}
	}
	return nil, transient
}

// restsOnUnknownCall reports whether err wraps a call without an answer, in which case
// nothing about it is final. A read's answers don't count, though they are Unknown too.
func restsOnUnknownCall(err error) bool {
	for cause := range ownCauses(err) {
		call, ok := cause.(*callError)
		if ok && call.outcome == Unknown && (call.retryable || call.method.dedupe.Mode != ModeNone) {
			return true
		}
	}
	return false
}

// asDeclared returns the answer for cause if that itself is a declared error, and otherwise nil.
func asDeclared(declarations []DeclaredError, cause error) (*finalError, error) {
	for _, declared := range declarations {
		if matched := declared.match(cause); matched != nil {
			data, err := declared.encode(matched)
			if err != nil {
				return nil, fmt.Errorf("the declared error %q can't be encoded: %w", declared.code, err)
			}
			problem := &Problem{Status: declared.status, Code: declared.code, Detail: matched.Error(), Data: data}
			return &finalError{problem, declared.unrecorded}, nil
		}
	}
	return nil, nil
}
