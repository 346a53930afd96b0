package idem

// This file gives package durable its hold on the values that a context carries.

import (
	"context"

	"github.com/idemgen/idemgen/runtime/internal/bridge"
)

func init() {
	bridge.NamedKey, bridge.ActFor, bridge.EnterTx, bridge.MayRunAgain = checkedKeyInContext, actFor, enterTx, mayRunAgain
}

func checkedKeyInContext(ctx context.Context) (key string, named bool, _ error) {
	key, named, refusal := keyInContext(ctx)
	if refusal == nil && named {
		refusal = checkKey(key)
	}
	if refusal != nil {
		return "", false, refusal
	}
	return key, named, nil
}

// withinHandler returns a child of ctx that has all that the enclosing handler has, if there is one.
func withinHandler(ctx context.Context) *handlerContext {
	inner := handlerContext{call: &serverCall{Server: new(Server)}, mode: ModeNone}
	if outer, ok := ctx.Value(handlerKey{}).(*handlerContext); ok {
		inner = *outer
	}
	inner.Context = ctx
	return &inner
}

func actFor(ctx context.Context, id bridge.ID) context.Context {
	inner := withinHandler(ctx)
	inner.id, inner.hasStepKeys = RecordID(id), false
	return inner
}

func enterTx(ctx context.Context) (context.Context, func(context.Context)) {
	inner := withinHandler(ctx)
	inner.mode, inner.queue = ModeTx, new(workQueue)
	return inner, inner.commit
}

func mayRunAgain(ctx context.Context) bool {
	handler, ok := ctx.Value(handlerKey{}).(*handlerContext)
	return ok && handler.queue != nil && !handler.queue.hasCommitted()
}
