package durable

// This file tells package idemadmin of a worker's outboxes.

import (
	"slices"

	"github.com/idemgen/idemgen/runtime/internal/catalog"
)

func init() {
	catalog.OfWorker = func(worker any) catalog.Source {
		w := worker.(*Worker)
		w.mu.Lock()
		defer w.mu.Unlock()
		return catalog.Source{Store: w.store, Logger: w.logger, Methods: slices.Clone(w.queued)}
	}
}

func (m queuedMethod[Req, Res]) describeIn(o *Outbox) {
	method := catalog.OfMethod(m.method.Handler(nil))
	method.Outbox = o.name
	o.worker.mu.Lock()
	defer o.worker.mu.Unlock()
	o.worker.queued = append(o.worker.queued, method)
}
