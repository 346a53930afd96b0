// Package probe lets package idemtest stand between a handler and its statements or
// outgoing calls, so that it can make each of them fail.
package probe

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
)

// A Func decides whether an action is done, and returns the error that its caller gets.
// action names it in a message, as in `the statement "SELECT 1"`.
type Func func(action string, do func() error) error

// A Source returns the probe for the actions that are done under a context, or nil.
type Source func(ctx context.Context) Func

type sourceKey struct{}

// used keeps the cost of [Of] to one atomic load in a program that is not being tested.
var used atomic.Bool

// With returns a context whose descendants get their probes from source.
func With(ctx context.Context, source Source) context.Context {
	used.Store(true)
	return context.WithValue(ctx, sourceKey{}, source)
}

// Of returns the probe for actions under ctx. It is nil unless a test is watching them.
func Of(ctx context.Context) Func {
	if !used.Load() {
		return nil
	}
	if source, ok := ctx.Value(sourceKey{}).(Source); ok {
		return source(ctx)
	}
	return nil
}

// Statement names a SQL statement as an action, on one line.
func Statement(query string) string {
	return fmt.Sprintf("the statement %.100q", strings.Join(strings.Fields(query), " "))
}

// Get passes an action that has a result through a probe. If the probe fails an
// action that has succeeded, discard, which may be nil, is given the result to clean up.
func Get[T any](through Func, action string, do func() (T, error), discard func(T)) (result T, _ error) {
	succeeded := false
	err := through(action, func() (err error) {
		result, err = do()
		succeeded = err == nil
		return err
	})
	if err == nil {
		return result, nil
	}
	if succeeded && discard != nil {
		discard(result)
	}
	return *new(T), err
}
