package bridge

import "context"

// Package idem sets these functions, for the mocks that package idemtest serves.
var (
	// MockError returns the error of a call under key, whose outcome is Failed or else Unknown.
	MockError func(key string, failed bool, cause error) error

	// MockCallInfo fills in the idem.CallInfo that ctx asks for, if any, as a call under key does.
	MockCallInfo func(ctx context.Context, key string)
)
