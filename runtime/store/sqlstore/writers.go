package sqlstore

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// writerQueues maps the path of each SQLite file that this process has used to its queue.
var writerQueues sync.Map

// A writerQueue gives a process's writers their turns at a SQLite file in
// order, which SQLite's own polling does not, and knows the IDs that they hold.
// A nil queue lets everyone pass.
type writerQueue struct {
	turn chan struct{}
	held sync.Map // set of heldID
}

type heldID struct {
	table string
	id    idem.RecordID
}

func heldIn(table *records.Table, id idem.RecordID) heldID {
	_, name := table.Name()
	return heldID{name, id}
}

func writerQueueOf(path string) *writerQueue {
	queue := &writerQueue{turn: make(chan struct{}, 1)}
	if path == "" { // in memory, and so this pool's alone
		return queue
	}
	shared, _ := writerQueues.LoadOrStore(path, queue)
	return shared.(*writerQueue)
}

func (q *writerQueue) enter(ctx context.Context) error {
	if q == nil {
		return nil
	}
	select {
	case q.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errNoTurn(ctx)
	}
}

func errNoTurn(ctx context.Context) error {
	return fmt.Errorf("sqlstore: wait for SQLite's one writer: %w", ctx.Err())
}

func (q *writerQueue) leave() {
	if q != nil {
		<-q.turn
	}
}

func (q *writerQueue) holds(table *records.Table, id idem.RecordID) bool {
	return !q.isFree(heldIn(table, id), false)
}

// shortWait is how long a claim waits in the queue before it looks for its
// record. Readers never wait, but reading first would slow every first call.
const shortWait = 50 * time.Millisecond

// enterFor takes a turn to insert id, and with hold keeps others from that ID
// until release. If it returns an error, or the record or holder that the
// insert would meet, it has taken nothing.
func (q *writerQueue) enterFor(ctx context.Context, table *records.Table, id idem.RecordID, hold bool) (record idem.Record, err error) {
	if q == nil {
		return record, nil
	}
	for !q.isFree(heldIn(table, id), hold) {
		if record, err = table.Get(ctx, id); err != nil || record.State != idem.StateAbsent {
			return record, err
		}
	}
	// The look happens beside the wait, so that the claim keeps its place in the queue.
	found := make(chan idem.Record, 1)
	defer time.AfterFunc(shortWait, func() {
		if record, err := table.Committed(ctx, id); err == nil && record.State != idem.StateAbsent {
			found <- record
		}
	}).Stop()
	select {
	case q.turn <- struct{}{}:
		return idem.Record{}, nil
	case record = <-found:
	case <-ctx.Done():
		err = errNoTurn(ctx)
	}
	if hold {
		q.held.Delete(heldIn(table, id))
	}
	return record, err
}

func (q *writerQueue) isFree(id heldID, hold bool) bool {
	var taken bool
	if hold {
		_, taken = q.held.LoadOrStore(id, nil)
	} else {
		_, taken = q.held.Load(id)
	}
	return !taken
}

func (q *writerQueue) release(table *records.Table, id idem.RecordID) {
	if q != nil {
		q.held.Delete(heldIn(table, id))
		q.leave()
		runtime.Gosched() // all writers wait for the next one, so it goes before this caller
	}
}
