package idem

// This file tells the guards of other packages whether a context has an open transaction.

import (
	"context"

	"github.com/idemgen/idemgen/runtime/internal/bridge"
)

func init() { bridge.OpenTx = openTx }

func openTx(ctx context.Context) (owner string, open bool) {
	handler, ok := ctx.Value(handlerKey{}).(*handlerContext)
	if !ok || handler.mode != ModeTx || handler.queue.hasCommitted() {
		return "", false
	}
	return handler.owner(), true
}
