package idem

import (
	"context"
	"sync"
)

// AfterCommit runs work in a goroutine of its own once the transaction of the
// [ModeTx] handler that ctx belongs to has committed a success. Unlike the handler,
// work may make deduplicated calls. Its context has the request's values, no
// deadline and no transaction. [Server.Drain] waits for it.
//
// work runs at most once, and is lost if the server dies or the commit is not
// acknowledged. What must happen belongs in an outbox table. Where there is no
// transaction, work starts at once.
func AfterCommit(ctx context.Context, work func(ctx context.Context)) {
	if handler, ok := ctx.Value(handlerKey{}).(*handlerContext); ok && handler.tx != nil {
		handler.tx.afterCommit(work)
		return
	}
	go work(context.WithoutCancel(ctx))
}

// A handlerTx is what a handler's context knows of the transaction of one run.
type handlerTx struct {
	mu      sync.Mutex
	waiting []func(context.Context)

	// committed is nil until the commit, and then the context that work runs with.
	committed context.Context
}

func (t *handlerTx) afterCommit(work func(context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.committed != nil {
		go work(t.committed)
		return
	}
	t.waiting = append(t.waiting, work)
}

// commit starts the work that has waited for it.
func (t *handlerTx) commit(ctx context.Context, start func(work func())) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = ctx
	for _, work := range t.waiting {
		start(func() { work(ctx) })
	}
}

func (t *handlerTx) hasCommitted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.committed != nil
}
