package idem

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/jsonwire"
)

// A restoredError is a value of a declared error type, as a caller has decoded it.
// It lacks whatever JSON does not carry, such as unexported fields, and its methods
// may not expect that. So errors.Is and errors.As reach it only through methods
// that take a panic for no match.
type restoredError struct{ value error }

// restore decodes the data of a declared error type. It returns nil if the data is not an E.
// The caller then still gets the error's code.
func restore[E error](data []byte) error {
	var value *E // The extra pointer detects JSON null, which would otherwise decode into a nil E.
	if !falseOnPanic(func() bool { return jsonwire.Decode(data, &value) == nil }) || value == nil {
		return nil
	}
	if !falseOnPanic(func() bool { _ = (*value).Error(); return true }) {
		fillCauses(reflect.ValueOf(value).Elem())
	}
	return &restoredError{*value}
}

// Error relies on fmt, which recovers from a panic in an Error method.
func (e *restoredError) Error() string { return fmt.Sprint(e.value) }

func (e *restoredError) Is(target error) bool {
	return falseOnPanic(func() bool { return errors.Is(e.value, target) })
}

func (e *restoredError) As(target any) bool {
	return falseOnPanic(func() bool { return errors.As(e.value, target) })
}

// falseOnPanic returns false if test panics.
func falseOnPanic(test func() bool) bool {
	defer func() { _ = recover() }()
	return test()
}

var errCauseNotSent = errors.New("(the cause stays at the server)")

// fillCauses puts a placeholder in the nil error fields of a struct or of a pointer
// to one. An Error method that prints its cause then works at the caller too.
func fillCauses(v reflect.Value) {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return
	}
	for i := range v.NumField() {
		switch field := v.Field(i); {
		case field.Kind() == reflect.Struct:
			fillCauses(field)
		case field.Type() == reflect.TypeFor[error]() && field.IsNil():
			*(*error)(field.Addr().UnsafePointer()) = errCauseNotSent // Set refuses an unexported field.
		}
	}
}
