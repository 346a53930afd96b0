package idem

import (
	"errors"
	"fmt"
	"iter"
)

// Outcome is what a caller knows of a call's effect.
type Outcome int

// The outcomes.
const (
	Unknown   Outcome = iota // it may have taken effect, or still may
	Succeeded                // it took effect
	Failed                   // it did not take effect, and never will
)

// String returns "unknown", "succeeded" or "failed".
func (o Outcome) String() string { return nameOf(o, "unknown", "succeeded", "failed") }

// OutcomeOf returns the outcome of the call that returned err, which may have
// been wrapped since. An error from anywhere else is [Unknown], and so is one
// that joins several calls, unless they all failed.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return Succeeded
	}
	outcome := Unknown
	for cause := range ownCauses(err) {
		if call, ok := cause.(*callError); ok {
			if outcome = call.outcome; outcome == Unknown {
				break
			}
		}
	}
	return outcome
}

// KeyOf returns the key of the call that returned err, or "" if it had none.
func KeyOf(err error) string {
	if call, ok := errors.AsType[*callError](err); ok {
		return call.key
	}
	return ""
}

// Retryable reports whether the call that returned err met an outage or a wait,
// so that the same request, under the same key, may get an answer later. It is
// false for a final answer, a request that will never work, and a foreign error.
func Retryable(err error) bool {
	if call, ok := errors.AsType[*callError](err); ok {
		return call.retryable
	}
	problem, ok := errors.AsType[*Problem](err)
	return ok && problem.isTransient()
}

// A callError is the error of every failed call, whether it went through a client or straight to a server.
type callError struct {
	method    *declaration
	key       string
	outcome   Outcome
	retryable bool
	cause     error
	declared  error // It is the method's declared error that has the code of cause, or nil.
}

func (e *callError) Error() string {
	if e.key == "" {
		return fmt.Sprintf("%s: %v", e.method, e.cause)
	}
	return fmt.Sprintf("%s: %v (outcome %s, key %.255q)", e.method, e.cause, e.outcome, e.key)
}

func (e *callError) Unwrap() []error {
	if e.declared == nil {
		return []error{e.cause}
	}
	return []error{e.declared, e.cause}
}

// gaveUp adds the reason for which retrying stopped, if there is one.
func (e *callError) gaveUp(reason error) *callError {
	if reason != nil {
		e.cause = fmt.Errorf("%w; gave up: %w", e.cause, reason)
	}
	return e
}

func errorFromProblem(d *declaration, key string, problem *Problem) *callError {
	e := &callError{method: d, key: key, cause: problem, outcome: problem.Outcome(), retryable: problem.isTransient()}
	for _, declared := range d.errors {
		if declared.code == problem.Code {
			e.declared, e.retryable = declared.restore(problem.Data), false
		}
	}
	return e
}

// refuseLocally returns the error of a call that ends before anything is sent. The outcome is
// Failed unless the caller named the key, since such a key may have been sent by an earlier call.
func refuseLocally(d *declaration, key string, named bool, cause error) *callError {
	e := &callError{method: d, key: key, cause: cause}
	if !named {
		e.outcome = Failed
	}
	return e
}

// ownCauses yields err and all that it wraps, outermost first. It does not look inside a
// callError, because what that wraps is another service's answer, and not the handler's own.
func ownCauses(err error) iter.Seq[error] {
	return func(yield func(error) bool) { yieldCauses(err, yield) }
}

func yieldCauses(err error, yield func(error) bool) bool {
	if err == nil {
		return true
	}
	cause := err
	// Some types that hold several errors have no Unwrap method, and reveal them only through As.
	if list, ok := err.(interface{ As(any) bool }); ok {
		if call := (*callError)(nil); list.As(&call) && call != nil {
			cause = call
		}
	}
	if !yield(cause) {
		return false
	}
	switch err := err.(type) {
	case *callError:
	case interface{ Unwrap() error }:
		return yieldCauses(err.Unwrap(), yield)
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			if !yieldCauses(cause, yield) {
				return false
			}
		}
	}
	return true
}
