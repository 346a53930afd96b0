package idem

// This file decides whether a handler's error is final, and so is recorded as the call's
// answer, or transient, so that the call may be tried again.

import (
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// A finalError is an error of a handler or a check that is an answer for the caller.
type finalError struct {
	*Problem
	unrecorded bool // It is declared with record=false.
}

// finalErrorOf returns the final answer that err stands for: a declared error, or a Problem
// such as Fail makes. If err is neither, it is transient, and is returned as the error.
func finalErrorOf(declarations []DeclaredError, err error) (*finalError, error) {
	if wrapsUnknownCall(err) {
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
	if transient == nil || wrapsUnknownCall(err) {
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

// wrapsUnknownCall reports whether err wraps the error of a call whose outcome is still open.
// Such an error is never final, whatever else it wraps. A ModeNone call that has been refused
// does not count: its outcome is Unknown only because nothing is recorded for it.
func wrapsUnknownCall(err error) bool {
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
