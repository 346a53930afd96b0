package durable

import (
	"context"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// shutdownGrace is how long a worker that is stopping waits for the runs that it has
// cancelled. It hands back the calls of those that ignore this, and the next run shuts them out.
const shutdownGrace = 3 * time.Second

// A shift is one goroutine's work on a lane. It claims calls whenever it has room, and
// starts a goroutine for each. While it waits for the database, more runs end, so that
// claims and removals come in batches under load without waiting for a timer.
type shift struct {
	worker *Worker
	lane   *lane

	running  map[runID]journal.Call
	ended    chan endedRun
	finished []journal.Call // These entries have been sent, but not yet removed.
	breaker  breaker
	turn     int // It picks the queue that goes first.

	err error // It says why calls could not be handed back.
}

// A runID has the token too, since a call whose lease has lapsed may be claimed again by the same shift.
type runID struct {
	call  string
	token int64
}

type endedRun struct {
	id runID
	result
}

func newShift(w *Worker, l *lane) *shift {
	return &shift{worker: w, lane: l, running: map[runID]journal.Call{}, ended: make(chan endedRun, w.concurrency)}
}

// work runs calls as they become due, until ctx ends.
func (s *shift) work(ctx context.Context) {
	for ctx.Err() == nil {
		probeAllowed := s.breaker.pauseEnds() // This comes first, since the pause may end while the shift looks for work.
		err := errors.Join(s.removeFinished(ctx), s.startDue(ctx))
		if err != nil && ctx.Err() == nil {
			s.worker.log().WarnContext(ctx, "durable: the worker could not use the database", "error", err)
			sleep(ctx, s.worker.pollInterval)
		}
		select {
		case run := <-s.ended:
			s.noteEnd(run)
		case <-s.lane.woken:
		case <-probeAllowed:
		case <-ctx.Done():
		}
		for len(s.ended) > 0 {
			s.noteEnd(<-s.ended)
		}
	}
	s.err = s.finish(ctx)
}

// A round is what one claim from each queue came to.
type round struct {
	runs int
	more bool // More calls may be due, in this lane or because of its runs.
	down bool // The callee seems to be down.
}

// workOnce runs one batch of calls to its end.
func (s *shift) workOnce(ctx context.Context) (r round, err error) {
	for i := 0; i < len(s.lane.queues) && err == nil && len(s.running) < s.worker.concurrency; i++ {
		var more bool
		more, err = s.claim(ctx, s.lane.queues[i], s.worker.concurrency-len(s.running))
		r.more = r.more || more
	}
	r.runs = len(s.running)
	err = errors.Join(err, s.finish(ctx), ctx.Err())
	r.more, r.down = r.more || r.runs > 0, s.breaker.outages == s.worker.concurrency || s.breaker.isOpen()
	return r, err
}

// startDue claims from each queue that may have calls due, as far as there is room.
func (s *shift) startDue(ctx context.Context) error {
	s.turn++
	for i := range s.lane.queues {
		at := (s.turn + i) % len(s.lane.queues)
		room := s.breaker.limit(s.worker.concurrency) - len(s.running)
		if room <= 0 || !s.lane.due[at].Swap(false) {
			continue
		}
		more, err := s.claim(ctx, s.lane.queues[at], room)
		if err != nil {
			return err
		}
		if more {
			s.lane.wake(s.lane.queues[at])
		}
	}
	return nil
}

func (s *shift) claim(ctx context.Context, queue journal.Queue, limit int) (more bool, _ error) {
	j, loaded, asked := s.lane.job.Load(), map[string]runFunc{}, time.Now()
	calls, more, err := s.worker.journal.Claim(ctx, journal.ClaimRequest{
		Queue: queue, Limit: limit, NewestFirst: s.breaker.probesNewest(),
		Judge: func(call journal.Call) (_ time.Duration, refusal error) {
			if loaded[call.ID], refusal = j.load(call); refusal != nil {
				// The call is put off a little, or it would hide those behind it. The longer
				// no release has taken it, the less often it is looked at.
				return min(max(call.Now.Sub(call.Created)/16, s.worker.pollInterval), time.Minute), refusal
			}
			return j.hold(call.Attempts), nil
		},
	})
	for _, call := range calls {
		id, run := runID{call.ID, call.Token}, loaded[call.ID]
		s.running[id] = call
		go func() {
			ended := endedRun{id: id}
			defer func() { s.ended <- ended }() // The run may end in runtime.Goexit.
			ended.result = j.recover(ctx, lease{call, s.lane, asked}, run)
		}()
	}
	return more, err
}

func (s *shift) noteEnd(run endedRun) {
	if run.remove {
		s.finished = append(s.finished, s.running[run.id])
	}
	delete(s.running, run.id)
	s.breaker.note(run.callee)
}

// removeFinished tries once. An entry that stays is sent again when its lease ends, and the callee replays its answer.
func (s *shift) removeFinished(ctx context.Context) error {
	if len(s.finished) == 0 {
		return nil
	}
	finished := s.finished
	s.finished = nil
	return s.worker.journal.Remove(context.WithoutCancel(ctx), finished)
}

// finish waits for the runs. Once ctx has ended it waits only briefly, and hands back what is left.
func (s *shift) finish(ctx context.Context) error {
	stopping, grace := ctx.Done(), (<-chan time.Time)(nil)
	for waiting := true; waiting && len(s.running) > 0; {
		select {
		case run := <-s.ended:
			s.noteEnd(run)
		case <-stopping:
			stopping, grace = nil, time.After(shutdownGrace)
		case <-grace:
			waiting = false
		}
	}
	err := s.removeFinished(ctx)
	for _, call := range s.running {
		if err != nil {
			break // Each further try would wait for a database that is down.
		}
		call.LastError = "the worker stopped, and the run did not return when it was cancelled"
		if err = s.worker.journal.Release(context.WithoutCancel(ctx), call, 0); errors.Is(err, journal.ErrLost) {
			err = nil
		}
	}
	return err
}
