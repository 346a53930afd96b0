package sqlstore

import (
	"context"
	"fmt"
	"sync"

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
		return fmt.Errorf("sqlstore: wait for SQLite's one writer: %w", ctx.Err())
	}
}

func (q *writerQueue) leave() {
	if q != nil {
		<-q.turn
	}
}

func (q *writerQueue) holds(table *records.Table, id idem.RecordID) bool {
	_, held := q.held.Load(heldIn(table, id))
	return held
}

// shortcut returns the record or the holder that an insert would meet, if the
// insert would have to wait to learn that. Readers do not wait.
func (q *writerQueue) shortcut(ctx context.Context, table *records.Table, id idem.RecordID) (idem.Record, error) {
	if len(q.turn) == 0 {
		return idem.Record{}, nil
	}
	record, err := table.Committed(ctx, id)
	if record.State == idem.StateAbsent && q.holds(table, id) {
		record.State = idem.StateHeld
	}
	return record, err
}

// hold takes a turn for a transaction on id, until release. If it returns an
// error or a record that is not absent, it has taken nothing.
func (q *writerQueue) hold(ctx context.Context, table *records.Table, id idem.RecordID) (idem.Record, error) {
	if q == nil {
		return idem.Record{}, nil
	}
	if record, err := q.shortcut(ctx, table, id); err != nil || record.State != idem.StateAbsent {
		return record, err
	}
	for {
		if _, taken := q.held.LoadOrStore(heldIn(table, id), nil); !taken {
			break
		}
		if record, err := table.Get(ctx, id); err != nil || record.State != idem.StateAbsent {
			return record, err
		}
	}
	err := q.enter(ctx)
	if err != nil {
		q.held.Delete(heldIn(table, id))
	}
	return idem.Record{}, err
}

func (q *writerQueue) release(table *records.Table, id idem.RecordID) {
	if q != nil {
		q.held.Delete(heldIn(table, id))
		q.leave()
	}
}
