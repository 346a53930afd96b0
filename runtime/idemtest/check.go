package idemtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/jsoncodec"
)

// A Case is one call for [Check] to make.
type Case struct {
	// Store is the store that the implementation writes through.
	Store idem.Store

	// NewServer wraps the implementation, with the store and options that it is given.
	NewServer func(store idem.Store, opts ...idem.ServerOption) (idem.Service, error)

	// Call makes one deduplicated call, through a client on transport, and returns
	// its error. It runs once per failure point. Without faults it must succeed each
	// time, under a new key: if the method takes its key from the request, vary that.
	Call func(ctx context.Context, transport idem.Transport) error

	// Effects counts the effects that exist, such as rows. A call adds one.
	Effects func(ctx context.Context) (int, error)

	// MayDiffer lists the fields of the request or the result whose changes do no
	// harm, each as a message of Check names it, such as "Items[].Note".
	MayDiffer []string
}

// Check makes a call fail at each point where it can, sends it again as a client
// would, and fails the test unless it took effect as often as its answer says.
// It stops at the first point that goes wrong, and names the likely cause.
//
// It finds a tx handler that writes through the pool and not through
// store.DB(ctx), and a lease handler whose effect repeats when it is rerun.
// It also names a field of the request or the result that does not arrive as it
// was sent, and one that the handler changes in its arguments.
func Check(tb testing.TB, c Case) {
	tb.Helper()
	if err := check(tb.Context(), c); err != nil {
		tb.Fatalf("idemtest: %v", err)
	}
}

// A failurePoint is a fault that meets the first request of a call.
type failurePoint struct {
	when     string
	fault    fault
	resolved bool // the caller resolves the key before the request arrives
}

// The first must be the one that frees a handler which waits for its own transaction.
var failurePoints = []failurePoint{
	{when: "the server dies while the handler runs", fault: dieWhileRunning},
	{when: "the reply is lost"},
	{when: "the store is down", fault: refuseClaim},
	{when: "the server dies before the handler runs", fault: dieAfterClaim},
	{when: "the server dies after the handler has run", fault: dieBeforeRecording},
	{when: "the transaction loses to another and is rerun", fault: conflict},
	{when: "the store's acknowledgement is lost", fault: loseAcknowledgement},
	{when: "a duplicate arrives before the answer is recorded", fault: meetDuplicate},
	{when: "the request arrives after a Resolve", resolved: true},
}

func check(ctx context.Context, c Case) error {
	if c.Store == nil || c.NewServer == nil || c.Call == nil || c.Effects == nil {
		return errors.New("a Case needs Store, NewServer, Call and Effects")
	}
	keys := map[string]bool{}
	for _, point := range failurePoints {
		t := &trial{Case: c, failurePoint: point, keys: keys, values: newValueWatch(c.MayDiffer), store: &faultyStore{Store: c.Store}}
		err := t.run(ctx)
		if _, ok := errors.AsType[*valueError](err); ok {
			return err
		}
		if err != nil {
			return fmt.Errorf("when %s: %w", point.when, err)
		}
	}
	return nil
}

// A trial is one call at one failure point.
type trial struct {
	Case
	failurePoint
	keys   map[string]bool // of all trials so far
	store  *faultyStore
	server *idem.Server
	values *valueWatch
	log    bytes.Buffer
	before int // effects
}

func (t *trial) run(ctx context.Context) error {
	service, err := t.NewServer(t.store.withTransactions(), idem.WithLogger(slog.New(slog.NewTextHandler(&t.log, nil))))
	if err != nil {
		return fmt.Errorf("making the server: %w", err)
	}
	t.server = service.IdemServer()
	if t.before, err = t.Effects(ctx); err != nil {
		return fmt.Errorf("counting effects: %w", err)
	}

	defer jsoncodec.Watch(t.values.see)()

	// The whole trial is the client's first attempt, so its retry policy plays no part.
	var answer idem.Response
	var verdict error
	calls := 0
	err = t.Call(ctx, transportFunc(func(ctx context.Context, req idem.Request) (idem.Response, error) {
		if req.Op != idem.OpCall || req.Key == "" {
			return t.server.RoundTrip(ctx, req)
		}
		if calls++; calls == 1 {
			answer, verdict = t.drive(context.WithoutCancel(ctx), req)
		}
		if verdict != nil {
			return idem.Response{}, idem.ErrBadRequest // which is not retried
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
	}
	return nil
}

// drive sends a request into the fault, then twice more, and returns the final answer.
func (t *trial) drive(ctx context.Context, req idem.Request) (answer idem.Response, _ error) {
	if t.keys[req.Key] {
		return answer, fmt.Errorf("the case's Call used the key %q again, and needs a new one each time", req.Key)
	}
	t.keys[req.Key] = true
	if err := t.values.checkRequest(req.Body); err != nil {
		return answer, err
	}
	send := func(op idem.Op) idem.Response {
		req := req
		req.Op, req.Since = op, time.Now()
		response, _ := t.server.RoundTrip(ctx, req) // a server returns no error
		return response
	}

	if t.resolved {
		send(idem.OpResolve)
	}
	t.store.arm(req.Key, t.fault, func() { send(idem.OpCall) })
	first := send(idem.OpCall)
	t.store.arm("", noFault, nil)
	added, err := t.added(ctx)
	if err != nil {
		return answer, err
	}
	if first.Problem != nil && t.store.rolledBack.Load() && added != 0 {
		return answer, fmt.Errorf("the transaction rolled back, but Effects changed by %d: %s", added, adviceTx)
	}

	answer = send(idem.OpCall)
	if err := t.values.checkServed(req.Body, answer.Body); err != nil {
		return answer, err
	}
	for _, again := range []idem.Op{idem.OpCall, idem.OpLookup, idem.OpResolve} {
		if err := t.checkAnswer(answer); err != nil {
			return answer, err
		}
		if replay := send(again); !bytes.Equal(replay.Body, answer.Body) || !reflect.DeepEqual(replay.Problem, answer.Problem) {
			return answer, fmt.Errorf("the call was answered with %s, and a later %s with %s", describe(answer), again, describe(replay))
		}
	}
	return answer, t.checkEffects(ctx, answer)
}

const (
	adviceTx = "the handler writes outside the call's transaction. Write through store.DB(ctx), with the handler's ctx, " +
		"and not through the pool (on memstore, through store.OnCommit). An effect outside the database needs mode=lease"
	adviceLocked = "on SQLite, a write through the pool waits for the call's own lock. Write through store.DB(ctx), with the handler's ctx"
	adviceLease  = "a lease handler may be rerun, so its effect must be deduplicated where it happens. " +
		"Pass on idem.StepKey, name calls with idem.ContextWithStep, or declare rerun=false"
)

func (t *trial) checkAnswer(answer idem.Response) error {
	problem, log := answer.Problem, strings.TrimSpace(t.log.String())
	switch {
	case !t.store.used.Load() && problem == nil:
		return errors.New("the server did not use the store that NewServer was given")
	case t.resolved && problem != nil && problem.Is(idem.ErrAborted), !t.resolved && problem == nil:
		return nil
	case problem != nil && problem.Is(idem.ErrIndeterminate) && t.store.lapsed.Load():
		return nil // rerun=false
	case strings.Contains(log, "database is locked"):
		return fmt.Errorf("the database was locked: %s. The server logged:\n%s", adviceLocked, log)
	case log != "":
		return fmt.Errorf("sent again without faults, the call got %s. The server logged:\n%s", describe(answer), log)
	}
	return fmt.Errorf("sent again without faults, the call got %s; Check needs one that succeeds", describe(answer))
}

func (t *trial) checkEffects(ctx context.Context, answer idem.Response) error {
	added, err := t.added(ctx)
	switch {
	case err != nil:
		return err
	case t.resolved && added != 0:
		return fmt.Errorf("the call was aborted, but Effects changed by %d", added)
	case added > 1 && t.store.lapsed.Load():
		return fmt.Errorf("one call had %d effects: %s", added, adviceLease)
	case added > 1 && t.fault == conflict:
		return fmt.Errorf("one call had %d effects: %s", added, adviceTx)
	case added != 1 && answer.Problem == nil:
		return fmt.Errorf("the call succeeded, and Effects changed by %d where it must grow by 1", added)
	}
	return nil
}

func (t *trial) added(ctx context.Context) (int, error) {
	now, err := t.Effects(ctx)
	if err != nil {
		return 0, fmt.Errorf("counting effects: %w", err)
	}
	return now - t.before, nil
}

func describe(response idem.Response) string {
	if response.Problem != nil {
		return fmt.Sprintf("the error %q", response.Problem)
	}
	return fmt.Sprintf("the result %.200q", response.Body)
}
