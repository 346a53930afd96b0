package journal

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// Never is the delay of a call that waits for an operator.
const Never = idemtype.Forever

// A Call is an unfinished steps call, or an entry of an outbox. Nobody modifies its slices.
type Call struct {
	ID        string // See [NewID].
	Queue     Queue
	Partition Partition
	Outbox    string // Outbox is empty for a steps call.

	// Record names a steps call's record. An entry has the callee's service and method,
	// the key to send, and the scope of the code that queued it.
	Record idemtype.RecordID

	Request     []byte
	Fingerprint []byte
	Trace       []byte // Trace is an observer's header, as JSON.

	Keep       time.Duration // Keep is how long a steps call's record, or an entry's HandledRecord, is kept.
	RecoverFor time.Duration

	Token     int64 // Token marks the run that holds the lease.
	Attempts  int   // Attempts counts the runs since the call was stored or resumed, waited, or made progress.
	LastError string
	Answer    []byte // Answer is an entry's encoded reply, if that is known but not yet handled.
	Note      []byte // Note is JSON for the callers of a steps call that waits.

	// Progressed says that the run has recorded a new result. When such a run renews or ends
	// its lease, it counts as the call's first attempt, and RecoverFor starts again.
	Progressed bool

	// The journal sets these when it reads a call.
	Waiting  bool // Waiting says that the call waits for a signal or a time, until Due at the latest.
	Resumed  bool // Resumed says that an operator has resumed the call at some time.
	Created  time.Time
	Due      time.Time // Due is zero for a call that waits for an operator.
	Deadline time.Time // No run starts after Deadline.
	SendBy   time.Time // An entry is not sent after SendBy.
	RunEnds  time.Time // RunEnds is when the run that a worker claimed last has ended, at the latest. It may be zero.
	Now      time.Time // Now is the store's clock.
	line     Line
}

// Stuck reports whether no worker will run the call again.
func (c Call) Stuck() bool { return c.Due.IsZero() || !c.Now.Before(c.Deadline) }

// A Timing says when a new entry is sent and for how long it is kept trying. Its times count from now.
type Timing struct{ Due, SendBy, Deadline time.Duration }

// acceptedFor returns the timing of a new steps call.
func (c Call) acceptedFor(hold time.Duration) Timing {
	return Timing{Due: hold, SendBy: idemtype.Forever, Deadline: c.RecoverFor}
}

// waitsAtFirst reports whether a new call waits for its send time. A steps call that is not due is running instead.
func (c Call) waitsAtFirst(timing Timing) bool { return c.Outbox != "" && timing.Due > 0 }

// HandledRecord names the record which says that an answer function has committed for an entry's key.
// Another request under that key has a record of its own. So has a failure, since one that an operator
// gave leaves the key free for a call that succeeds. The names are stored, so they must never change.
func (c Call) HandledRecord() idemtype.RecordID {
	answer, err := reply.Decode(c.Answer)
	sum := sha256.Sum256(fmt.Appendf(nil, "idem handled 1 %q %q %x %t", c.Outbox, c.Record.Service, c.Fingerprint, err != nil || answer.Failed()))
	id := c.Record
	id.Service = fmt.Sprintf("%s%x", handledPrefix, sum[:16])
	return id
}

const handledPrefix = "outbox:"

// IsHandledRecord reports whether id is one that [Call.HandledRecord] made, and so names no call.
func IsHandledRecord(id idemtype.RecordID) bool { return strings.HasPrefix(id.Service, handledPrefix) }

// handledReply is the reply in such a record, which needs one to count as settled.
var handledReply = reply.Reply{Kind: reply.Success, Codec: "json", Body: []byte("null")}.Encode()

// NewID returns an ID for a call. IDs sort by the time when they were made, so that
// inserts go to the end of an index and lists need no other order.
func NewID() string {
	return fmt.Sprintf("%014x%016x", time.Now().UnixMicro(), uint64(reply.NewToken()))
}

// A Step is what a run has recorded under a name.
type Step struct {
	Name   string
	Kind   StepKind
	Result []byte // Result is an encoded reply. It is nil while an outside call or a wait has only started.
	Topic  string // Topic is what a wait is for. It is empty for a sleep.

	// The journal sets these when it reads a step. Wakes is the deadline of a wait.
	Started, Updated, Wakes time.Time

	// Terms has the encoded [Terms] that a run has stored, if one has. Only the journal sets it.
	Terms []byte
}

// Waits reports whether the step is a wait that has not ended.
func (s Step) Waits() bool { return s.Kind == StepWait && s.Result == nil }

// StepKind says how a step got its result. The values are stored.
type StepKind int

// The kinds of step.
const (
	StepTx    StepKind = 1
	StepCall  StepKind = 2
	StepGiven StepKind = 3 // An operator gave an outside call its result.
	StepWait  StepKind = 4
)

// A Filter selects the calls that meet all of its conditions that are set.
type Filter struct {
	ID        string
	AfterID   string
	Key       string
	Scope     *string
	StuckOnly bool
}

// A Change is what an operator does to a call. A steps call that gets an Answer ends with it.
// Any other call is due at once, with no attempts or error, and with its RecoverFor counted from now.
type Change struct {
	Answer []byte   // Answer is an encoded reply.
	Give   []Step   // Give holds results for steps that have only started.
	Forget []string // Forget names started steps that never happened.

	Keep   time.Duration // Keep is the least time for which the record of an answered steps call is kept.
	Remove bool          // Remove deletes an entry, in place of any other change.
}

// maxErrorBytes keeps an error that quotes a whole response from bloating the row.
const maxErrorBytes = 4 << 10

func shortError(text string) string { return text[:min(len(text), maxErrorBytes)] }

// neverLapsing returns the claim as Accept writes it: running, with a lease that never ends and no expiry.
func neverLapsing(claim idemtype.Claim) idemtype.Claim {
	claim.State, claim.Lease, claim.Keep = idemtype.StateRunning, idemtype.Forever, idemtype.Forever
	return claim
}

// resumedFor returns how long from now a call that an operator has changed may run.
func (c Call) resumedFor(change Change) time.Duration {
	if c.Outbox == "" || c.Answer != nil || change.Answer != nil {
		return c.RecoverFor
	}
	return min(c.RecoverFor, c.SendBy.Sub(c.Now))
}
