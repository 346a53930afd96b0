package idem

// This file lets package idemtest make what only a real call otherwise gives.

import (
	"context"

	"github.com/idemgen/idemgen/runtime/internal/bridge"
)

func init() { bridge.MockError, bridge.MockCallInfo = mockError, mockCallInfo }

func mockError(key string, failed bool, cause error) error {
	method := &declaration{service: "Mock", name: "Call"}
	if failed {
		return &callError{method: method, key: key, cause: cause, outcome: Failed}
	}
	return &callError{method: method, key: key, cause: cause, retryable: ProblemOf(cause) == nil || Retryable(cause)}
}

func mockCallInfo(ctx context.Context, key string) {
	if wanted, ok := ctx.Value(callInfoKey{}).(*CallInfo); ok {
		*wanted = CallInfo{Key: key, Attempts: 1}
	}
}
