// Package probe lets package idemtest stand between a handler and its statements or
// outgoing calls, so that it can make each of them fail.
package probe

import (
	"context"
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
