package durable

// This file holds the rules for one run of a steps handler: which steps may start, and which answers may be recorded.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/internal/bridge"
	"github.com/idemgen/idemgen/runtime/internal/journal"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// The limits on steps.
const (
	maxNameBytes   = bridge.MaxNameBytes
	maxSteps       = 1000
	maxResultBytes = 1 << 20
)

// A run is one run of a steps handler.
type run struct {
	*stepsMethod
	call    journal.Call
	handler bridge.Handler

	// earlier holds the steps that earlier runs have recorded, by name. Those runs can no longer
	// write, so nothing is missing from it.
	earlier map[string]journal.Step

	lifetime context.Context // It ends with the run.

	mu       sync.Mutex
	reached  map[string]bool // It has the names that this run has used.
	added    int             // It counts the names in reached that are not in earlier.
	running  int             // It counts the steps that have started and not ended.
	returned bool            // It is set once the handler has returned.
	spoiled  error           // It is the first error that keeps the run from answering.
	idle     signal          // It is raised when the last step ends after the handler has returned.
}

func newRun(m *stepsMethod, call journal.Call, handler bridge.Handler, steps []journal.Step) *run {
	r := &run{stepsMethod: m, call: call, handler: handler, earlier: map[string]journal.Step{}, reached: map[string]bool{}, idle: newSignal()}
	for _, step := range steps {
		r.earlier[step.Name] = step
	}
	return r
}

type runPositionKey struct{}

// A runPosition is kept in a context, and says which run and which step the context belongs to.
type runPosition struct {
	run  *run
	step string // It is empty outside any step.
}

// runAndRecordAnswer runs the handler and records its answer, which it returns as it is stored.
func (r *run) runAndRecordAnswer(ctx context.Context) ([]byte, error) {
	r.lifetime = ctx
	answer, err := r.handler.Run(context.WithValue(ctx, runPositionKey{}, runPosition{run: r}))
	if spoiled := r.awaitSteps(); spoiled != nil {
		return nil, spoiled
	}
	if err == nil {
		err = r.checkAnswer(answer)
	}
	if err != nil {
		return nil, err
	}
	ctx, encoded := context.WithoutCancel(ctx), answer.Encode()
	if err := r.worker.journal.Answer(ctx, r.call, encoded); err != nil {
		return nil, fmt.Errorf("the answer was not recorded: %w", err)
	}
	r.handler.Answered(ctx)
	return encoded, nil
}

// awaitSteps lets no more steps start, waits for those that are running, and returns what has spoiled the run.
func (r *run) awaitSteps() error {
	r.mu.Lock()
	r.returned = true
	busy := r.running > 0
	r.mu.Unlock()
	if busy {
		select {
		case <-r.idle:
		case <-r.lifetime.Done():
			r.spoil(fmt.Errorf("a step was still running when the run ended: %w", context.Cause(r.lifetime)))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.spoiled
}

// checkAnswer fails if this run has skipped a step of an earlier run, and its answer might
// therefore be untrue. A run can take another path after a deploy, or if the handler looks at
// the clock. The steps that this run did reach need no check, since they all have results.
func (r *run) checkAnswer(answer reply.Reply) error {
	for _, name := range slices.Sorted(maps.Keys(r.earlier)) {
		switch {
		case r.reached[name]:
		case r.earlier[name].Result == nil:
			return stuckError{fmt.Errorf("the handler answered without reaching step %q, which an earlier run started and may have taken effect", name)}
		case answer.Failed():
			return stuckError{fmt.Errorf("the handler failed with %q without reaching step %q, which an earlier run recorded and may not be undone",
				answer.Code, name)}
		case isFailure(r.earlier[name].Result):
			return stuckError{fmt.Errorf("the handler succeeded without reaching step %q, whose failure may have made an earlier run undo other steps", name)}
		}
	}
	return nil
}

func isFailure(encoded []byte) bool {
	result, err := reply.Decode(encoded)
	return err != nil || result.Failed()
}

// startStep counts a step as running, or says why it may not start. inside names the step that it is in, if any.
func (r *run) startStep(name, inside string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.earlier[name]
	var misuse error
	switch {
	case r.returned:
		// This spoils nothing, since the answer may be recorded already.
		return fmt.Errorf("durable: step %.255q was started after the handler had returned", name)
	case r.spoiled != nil:
		return fmt.Errorf("durable: step %.255q was refused, because the run will be repeated: %w", name, textOnly(r.spoiled))
	case r.lifetime.Err() != nil:
		misuse = fmt.Errorf("the run has ended: %w", context.Cause(r.lifetime))
	case name == "" || len(name) > maxNameBytes || !utf8.ValidString(name):
		misuse = fmt.Errorf("the name has %d bytes, and must have 1 to %d bytes of UTF-8", len(name), maxNameBytes)
	case inside != "":
		misuse = fmt.Errorf("it is inside step %q, and steps can't be nested", inside)
	case r.reached[name]:
		misuse = errors.New("the name has been used already in this run; in a loop, make it of something that tells the items apart")
	case !known && len(r.earlier)+r.added >= maxSteps:
		misuse = fmt.Errorf("the call has %d steps already, which is the limit", maxSteps)
	}
	if misuse != nil {
		r.spoiled = stepFailed(name, misuse)
		return r.spoiled
	}
	if r.reached[name] = true; !known {
		r.added++
	}
	r.running++
	return nil
}

func (r *run) endStep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running--; r.running == 0 && r.returned {
		r.idle.raise()
	}
}

// spoil keeps the run from recording an answer. The first cause is the one reported, unless
// a later one is a stuckError, which must not be lost.
func (r *run) spoil(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, stuck := errors.AsType[stuckError](cause); r.spoiled == nil || stuck {
		r.spoiled = cause
	}
}

func stepFailed(name string, cause error) error {
	return fmt.Errorf("durable: step %.255q: %w", name, cause)
}

// textOnly keeps only the text of an error, so that nobody takes another step's error for this one's.
func textOnly(err error) error { return errors.New(err.Error()) }
