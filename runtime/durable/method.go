package durable

// This file joins a server's steps methods to a worker.

import (
	"context"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/bridge"
	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// WithWorker gives a server the worker that its steps methods need. Both must have the
// same store. If several servers give a worker the same method, the last one recovers its calls.
func WithWorker(worker *Worker) idem.ServerOption { return workerOption{worker: worker} }

// A workerOption is recognized by [idem.NewServer] through its method Serve. The embedded
// option is nil and never called. It is there because [idem.ServerOption] has an unexported
// method, which no other package can declare.
type workerOption struct {
	idem.ServerOption
	worker *Worker
}

// Serve makes the worker recover a method's calls, and returns the function that accepts new ones.
func (o workerOption) Serve(store idem.Store, dedupe idem.Dedupe, observer idem.Observer, method bridge.Method,
) (func(context.Context, idem.Claim, []byte, bridge.Handler) (idem.Record, error), error) {
	w := o.worker
	switch servers, err := journal.Of(store); {
	case err != nil:
		return nil, err
	case w == nil:
		return nil, errors.New("the worker of durable.WithWorker is nil")
	case servers.Backend() != w.journal.Backend():
		return nil, errors.New("the worker has another store than the server; give both the same one")
	}
	m := &stepsMethod{Method: method, dedupe: dedupe}
	m.job = job{reporter: w.reporter(method.Logger, observer), worker: w, lease: dedupe.Lease, timeout: dedupe.HandlerTimeout, load: m.load}
	m.lane = w.laneFor(&m.job, journal.QueueOf("", method.Service, method.Name, false))
	return m.accept, nil
}

// A stepsMethod is a method with mode=steps, as a worker serves it.
type stepsMethod struct {
	bridge.Method
	job
	dedupe idem.Dedupe
	lane   *lane
}

// accept stores a call together with its claim and, if the key was free, makes the
// first run. It returns the call's record as it is afterwards.
func (m *stepsMethod) accept(ctx context.Context, claim idem.Claim, request []byte, handler bridge.Handler) (idem.Record, error) {
	call := journal.Call{
		ID: journal.NewID(), Queue: m.lane.queues[0], Record: claim.ID, Request: request, Fingerprint: claim.Fingerprint,
		Keep: claim.Keep, RecoverFor: m.dedupe.RecoverFor, Token: claim.Token, Attempts: 1,
	}
	storeCtx, end := m.observeStoring(ctx, &call)
	held := claimedCall{call, m.lane, time.Now()}
	record, err := m.worker.journal.Accept(storeCtx, claim, call, m.lease)
	end(idem.Ending{Err: err})
	if err != nil || record.Token != claim.Token {
		return record, err
	}
	// If the run fails, the record stays as it is, and the caller is told that the call is in progress.
	_, _ = m.runUnderLease(ctx, held, func(ctx context.Context, _ *journal.Call) (runResult, error) {
		reply, err := newRun(m, call, handler, nil).runAndRecordAnswer(ctx)
		if err == nil {
			record.State, record.Reply = idem.StateAnswered, reply
		}
		return runResult{}, err
	})
	return record, nil
}

// load readies a later run of a stored call, which first takes the call over from earlier runs.
func (m *stepsMethod) load(stored journal.Call) (runFunc, error) {
	handler, err := m.Load(bridge.ID(stored.Record), stored.Request, stored.Fingerprint)
	return func(ctx context.Context, call *journal.Call) (runResult, error) {
		steps, err := m.worker.journal.TakeOver(ctx, *call)
		if err == nil {
			_, err = newRun(m, *call, handler, steps).runAndRecordAnswer(ctx)
		}
		return runResult{}, err
	}, err
}
