package idemtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/bridge"
	"github.com/idemgen/idemgen/runtime/internal/journal"
	"github.com/idemgen/idemgen/runtime/internal/jsoncodec"
	"github.com/idemgen/idemgen/runtime/internal/probe"
)

// A trial is one call at one failure point.
type trial struct {
	*series
	failurePoint
	store  *faultyStore
	server *idem.Server
	worker *durable.Worker // It is nil if the store can't have one.
	values *valueWatch
	log    bytes.Buffer

	before    tally
	recovered bool // The first request left a steps call to the worker.
}

func newTrial(s *series, point failurePoint) *trial {
	store := &faultyStore{Store: s.Store, timeline: newTimeline(point.target)}
	store.impatient.Store(point.fault == dieWhileRunning)
	return &trial{series: s, failurePoint: point, store: store, values: newValueWatch(s.MayDiffer)}
}

// run needs a ctx without values, since it gives that to the worker.
func (t *trial) run(ctx context.Context) (err error) {
	if err := t.start(ctx); err != nil {
		return err
	}
	// Calls that the test queued while setting up must not count as this one's effects.
	if err := t.finishStoredCalls(ctx); err != nil {
		return fmt.Errorf("before the call: %w", err)
	}
	if t.before, err = t.count(ctx); err != nil {
		return err
	}

	defer jsoncodec.Watch(t.values.see)()

	// The whole trial is the client's first attempt, so its retry policy plays no part.
	var answer idem.Response
	var verdict error
	calls := 0
	err = t.Call(ctx, transportFunc(func(callCtx context.Context, req idem.Request) (idem.Response, error) {
		if req.Op != idem.OpCall || req.Key == "" {
			return t.server.RoundTrip(callCtx, req)
		}
		if calls++; calls == 1 {
			answer, verdict = t.drive(context.WithoutCancel(callCtx), ctx, req)
		}
		if verdict != nil {
			return idem.Response{}, idem.ErrBadRequest // The client does not retry this.
		}
		return answer, nil
	}))
	switch {
	case verdict != nil:
		return verdict
	case calls != 1:
		return errors.Join(fmt.Errorf("the case's Call made %d deduplicated calls through its transport, and must make one", calls), err)
	case err != nil && answer.Problem == nil:
		return fmt.Errorf("the server answered with success, but Call failed: %w", err)
	case t.isHealthy() && !errors.Is(err, t.WantErr):
		return fmt.Errorf("the case wants the error %q, but Call failed with another: %w", t.WantErr.Error(), err)
	}
	return nil
}

// start makes the worker and the server, both on the faulty store.
func (t *trial) start(ctx context.Context) (err error) {
	store, logger := t.store.withTransactions(), slog.New(slog.NewTextHandler(&t.log, nil))
	var noWorker error // It matters only if the server needs one.
	if t.NewWorker == nil {
		t.worker, noWorker = durable.New(ctx, store, durable.WithLogger(logger))
	} else if t.worker, err = t.NewWorker(store, durable.WithLogger(logger)); err != nil {
		return fmt.Errorf("making the worker: %w", err)
	}
	opts := []idem.ServerOption{idem.WithLogger(logger)}
	if t.worker != nil {
		opts = append(opts, durable.WithWorker(t.worker))
	}
	service, err := t.NewServer(store, opts...)
	switch {
	case err != nil && noWorker != nil:
		return fmt.Errorf("making the server: %w (Check could not give it a worker: %w)", err, noWorker)
	case err != nil:
		return fmt.Errorf("making the server: %w", err)
	}
	t.server = service.IdemServer()
	return nil
}

// drive sends a request into the fault, has the call finished, and returns its final answer.
// Requests get ctx, and the worker gets bare.
func (t *trial) drive(ctx, bare context.Context, req idem.Request) (answer idem.Response, _ error) {
	if err := t.sendFirst(ctx, req); err != nil {
		return answer, err
	}
	// The worker comes first, since a steps call must not need its caller. It comes again for what the retry queues.
	if err := t.finishStoredCalls(bare); err != nil {
		return answer, err
	}
	answer = t.send(ctx, idem.OpCall, req)
	if err := t.finishStoredCalls(bare); err != nil {
		return answer, err
	}

	served := req.Body
	if stored := t.store.stepsRequest.Load(); stored != nil {
		served = *stored
	}
	if err := t.values.checkServed(served, answer.Body); err != nil {
		return answer, err
	}
	if err := t.checkAnswer(answer); err != nil {
		return answer, err
	}
	for _, again := range []idem.Op{idem.OpCall, idem.OpLookup, idem.OpResolve} {
		if replay := t.send(ctx, again, req); !bytes.Equal(replay.Body, answer.Body) || !reflect.DeepEqual(replay.Problem, answer.Problem) {
			return answer, fmt.Errorf("the call was answered with %s, and a later %s with %s", describe(answer), again, describe(replay))
		}
	}
	change, err := t.changeSince(ctx, t.before)
	if err != nil {
		return answer, err
	}
	if t.isHealthy() {
		t.healthy = &healthyCall{moments: t.store.timeline.passed(), change: change, code: codeOf(answer.Problem)}
	}
	return answer, t.checkEffects(change, answer.Problem)
}

func (t *trial) send(ctx context.Context, op idem.Op, req idem.Request) idem.Response {
	req.Op, req.Since = op, time.Now()
	response, _ := t.server.RoundTrip(ctx, req) // A server returns no error.
	return response
}

// sendFirst sends the request that meets the fault.
func (t *trial) sendFirst(ctx context.Context, req idem.Request) error {
	if t.keys[req.Key] {
		return fmt.Errorf("the case's Call used the key %q again, and needs a new one each time", req.Key)
	}
	t.keys[req.Key] = true
	if err := t.values.checkRequest(req.Body); err != nil {
		return err
	}
	if t.resolved {
		t.send(ctx, idem.OpResolve, req)
	}
	t.store.arm(req.Key, t.fault, func() { t.send(ctx, idem.OpCall, req) })
	first := t.send(probe.With(ctx, t.probeActions(req.Key)), idem.OpCall, req)
	t.store.arm("", noFault, nil)
	t.store.timeline.revive()
	t.recovered = t.store.stepsRequest.Load() != nil && first.Problem != nil && !first.Problem.Recorded

	change, err := t.changeSince(ctx, t.before)
	if err == nil && first.Problem != nil && t.store.rolledBack.Load() && len(change) > 0 {
		return fmt.Errorf("the transaction rolled back, but %s: %s", change, adviceTx)
	}
	return err
}

// probeActions puts the actions of one call's handler on the timeline. It leaves out those
// of the servers that the handler calls in process, and those that idem.AfterCommit starts.
func (t *trial) probeActions(key string) probe.Source {
	return func(ctx context.Context) probe.Func {
		if idem.HandlerKey(ctx) != key || !bridge.MayRunAgain(ctx) {
			return nil
		}
		kind := action
		if _, open := bridge.OpenTx(ctx); open {
			kind = actionInTx
		}
		return func(subject string, do func() error) error { return t.store.timeline.pass(kind, subject, do) }
	}
}

// finishStoredCalls has the worker finish steps calls and send queued ones.
func (t *trial) finishStoredCalls(ctx context.Context) error {
	if t.worker == nil {
		return nil
	}
	j, err := journal.Of(t.Store)
	if err != nil {
		return err
	}
	const maxIdleRounds = 5 // Faults can take three.
	err = drain(ctx, j, maxIdleRounds, func() error { return t.runWorker(ctx) })
	unfinished, ok := errors.AsType[*unfinishedError](err)
	switch {
	case !ok:
		return err
	case strings.Contains(unfinished.oldest.LastError, lockedText):
		return fmt.Errorf("%w: %s", err, adviceLocked)
	case unfinished.oldest.LastError == "":
		return fmt.Errorf("%w. Make each outbox in the case's NewWorker", err)
	case unfinished.oldest.Outbox == "":
		return fmt.Errorf("%w. %s", err, adviceBare)
	}
	return err
}

// runWorker runs the calls that are due. It also tells a function that waits for its own
// transaction from one that is slow: when the transaction is ended under the first kind,
// its write goes through. That shows on the second time, when earlier steps no longer run.
func (t *trial) runWorker(ctx context.Context) error {
	stalls, passed := t.store.stalls.Load(), len(t.store.timeline.passed())
	before, err := t.count(ctx)
	if err != nil {
		return err
	}
	if _, err := t.worker.RunDue(ctx); !t.store.timeline.revive() {
		return err
	}
	if stalls == 0 || t.store.stalls.Load() == stalls {
		return nil
	}
	t.store.impatient.Store(false)
	change, err := t.changeSince(ctx, before)
	if err == nil && len(change) > 0 && len(t.store.timeline.passed()) == passed {
		return fmt.Errorf("the transaction of a step or an answer function rolled back, but %s: %s", change, adviceFunction)
	}
	return err
}

// lockedText is how SQLite says that a write has waited too long.
const lockedText = "database is locked"

// checkAnswer fails unless the answer is the one that the case wants, or one that the fault explains.
func (t *trial) checkAnswer(answer idem.Response) error {
	problem, log := answer.Problem, strings.TrimSpace(t.log.String())
	final := problem != nil && problem.Recorded
	switch {
	case !t.store.used.Load() && problem == nil:
		return errors.New("the server did not use the store that NewServer was given")
	case t.resolved && final && problem.Is(idem.ErrAborted), !t.resolved && t.isUsualAnswer(problem):
		return nil
	case final && problem.Is(idem.ErrIndeterminate) && t.store.lapsed.Load():
		return nil // The method has rerun=false.
	case final && t.isAtAction():
		return nil // A handler may give up when its action fails, as long as the answer is true.
	case strings.Contains(log, lockedText):
		return fmt.Errorf("the database was locked: %s. The server logged:\n%s", adviceLocked, log)
	case t.recovered && t.healthy != nil:
		return fmt.Errorf("a worker finished the call with %s, unlike a call without faults. %s", describe(answer), adviceBare)
	case t.WantErr != nil:
		return fmt.Errorf("sent again without faults, the call got %s, and the case wants the final error %q", describe(answer), t.WantErr.Error())
	case log != "":
		return fmt.Errorf("sent again without faults, the call got %s. The server logged:\n%s", describe(answer), log)
	}
	return fmt.Errorf("sent again without faults, the call got %s; Check needs one that succeeds, unless the case has a WantErr", describe(answer))
}

// isUsualAnswer reports whether a call without faults ends so. A nil problem is a success.
func (t *trial) isUsualAnswer(problem *idem.Problem) bool {
	if t.WantErr == nil || problem == nil {
		return t.WantErr == nil && problem == nil
	}
	return problem.Recorded && (t.healthy == nil || t.healthy.code == problem.Code)
}

func codeOf(problem *idem.Problem) string {
	if problem == nil {
		return ""
	}
	return problem.Code
}

func describe(response idem.Response) string {
	if response.Problem != nil {
		return fmt.Sprintf("the error %q", response.Problem)
	}
	return fmt.Sprintf("the result %.200q", response.Body)
}
