package durable

import (
	"slices"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// A lane is the part of a worker that serves one steps method, or one method of an outbox.
// Each lane has its own limit on concurrent runs, so that a slow method does not hold up the others.
type lane struct {
	job    atomic.Pointer[job]
	queues []journal.Queue
	due    []atomic.Bool // For each queue, it is set while calls may be due there.
	woken  signal
}

func newLane(queues []journal.Queue) *lane {
	return &lane{queues: queues, due: make([]atomic.Bool, len(queues)), woken: newSignal()}
}

// wake tells the lane's dispatcher that calls may be due in one of its queues.
func (l *lane) wake(queue journal.Queue) {
	l.due[slices.Index(l.queues, queue)].Store(true)
	l.woken.raise()
}
