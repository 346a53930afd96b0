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
	code   string
	status int

	// match returns the declared error if cause is one, and otherwise nil. It does not unwrap cause.
	match   func(cause error) error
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
// [errors.As] finds it at the caller, without the fields that JSON skips, such as unexported
// ones. If its Error method needs a cause that was left behind, it gets a placeholder.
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
