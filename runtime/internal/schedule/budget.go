package schedule

// This file spares a callee that is down. Each call has a backoff of its own, but a backlog
// that grows for hours would still send the callee many times its usual traffic.
//
// So a call's third and later tries are paid for. Each that fails spends a credit, and each success earns one. With
// no credit left, one try at a time goes out as a probe. Each partition has a budget, for a tenant whose receiver is
// down. The method has one too, for an outage that meets a thousand tenants with one call each.

import (
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

const (
	minProbePause = 100 * time.Millisecond
	maxProbePause = 15 * time.Second

	// maxRetryAfter bounds how long Retry-After holds back other calls than the one that was told.
	maxRetryAfter = time.Hour

	// A run that fails after longer than hangTime has hung.
	hangTime = time.Second

	// A partition's trouble is over after quietTime, if its last run has succeeded. Otherwise it is
	// remembered for up to downTime, or its next failure would look new. At most maxTroubled are remembered.
	quietTime   = 5 * time.Minute
	downTime    = 24 * time.Hour
	maxTroubled = 10_000
)

// A Run is a run that has succeeded or failed. One that says nothing of its callee is not reported.
type Run struct {
	// Share is the one that the run came from. For a run in a caller's request, it has only the line.
	Share journal.Share

	CallID string
	Failed bool
	Took   time.Duration

	// RetryAfter is how long the callee has asked to be left alone.
	RetryAfter time.Duration
}

type budget struct {
	spent int

	// emptySince is when the credit ran out, unless a paid try has succeeded since.
	emptySince, nextProbe time.Time
}

// trouble is what is known of a partition that has failed lately.
type trouble struct {
	budget
	lastFailure time.Time

	// since is when it began to fail. It is zero if the first failure that was seen was a paid try, which follows older ones.
	since time.Time

	// hung and recovering describe the partition's last run.
	hung, recovering bool

	// youngest says whether the next paid try comes from the line's end. If not, it comes after the line's place in tried.
	youngest bool
	tried    map[journal.Line]journal.Place

	// toldToWait is the last call that got Retry-After, unless a run has succeeded since.
	toldToWait  string
	pausedUntil time.Time
}

type budgets struct {
	credit   int
	maxPause time.Duration

	method      budget
	lastCharged journal.Partition
	troubled    map[journal.Partition]*trouble

	// These count the paid tries that are running, each of which may yet spend a credit.
	methodRuns int
	paidRuns   counts[journal.Partition]
}

// newBudgets keeps the pause between probes below a call's own, so that a call that fails alone follows its backoff.
func newBudgets(slots int, maxBackoff time.Duration) budgets {
	return budgets{
		credit: max(slots, 8), maxPause: min(maxProbePause, maxBackoff/2), lastCharged: -1,
		troubled: map[journal.Partition]*trouble{}, paidRuns: counts[journal.Partition]{},
	}
}

// heldUntil returns the time before which no call of a line may start. It is zero if one may.
func (b *budgets) heldUntil(line journal.Line) time.Time {
	until := b.heldByPartition(line)
	// A partition whose receiver is back must not have to share its successes with those that are still down.
	if t := b.troubled[line.Partition]; line.Tier == journal.LaterTry && (t == nil || !t.recovering) {
		until = later(until, b.nextTry(b.method, b.methodRuns))
	}
	return until
}

func (b *budgets) heldByPartition(line journal.Line) time.Time {
	t := b.troubled[line.Partition]
	switch {
	case t == nil:
		return time.Time{}
	case line.Tier != journal.LaterTry:
		return t.pausedUntil
	}
	return later(t.pausedUntil, b.nextTry(t.budget, b.paidRuns[line.Partition]))
}

func (b *budgets) nextTry(account budget, running int) time.Time {
	switch {
	case account.spent+running < b.credit:
		return time.Time{}
	case running > 0:
		return time.Now().Add(maxProbePause) // The end of a run will decide sooner.
	}
	return account.nextProbe
}

func (b *budgets) countPaid(line journal.Line, runs int) {
	if line.Tier == journal.LaterTry {
		b.methodRuns += runs
		b.paidRuns.add(line.Partition, runs)
	}
}

func (b *budgets) noteFailure(run Run, now time.Time) {
	partition, paid := run.Share.Line.Partition, run.Share.Line.Tier == journal.LaterTry
	// Failures of one partition alone say nothing of the others. Once the credit is gone, every probe must move the next.
	if paid && (partition != b.lastCharged || b.method.spent == b.credit) {
		b.lastCharged = partition
		b.spend(&b.method, now)
	}
	t := b.troubled[partition]
	if t == nil {
		if t = (&trouble{tried: map[journal.Line]journal.Place{}}); len(b.troubled) < maxTroubled {
			b.troubled[partition] = t
		}
	}
	if t.recovering || t.lastFailure.IsZero() && !paid {
		t.since = now
	}
	t.lastFailure, t.hung, t.recovering = now, run.Took > hangTime, false
	if paid {
		b.spend(&t.budget, now)
		b.turnAround(run.Share)
	}
	// One call may be refused for a reason of its own. Two in a row speak for the receiver.
	if run.RetryAfter > 0 {
		if t.toldToWait != "" && t.toldToWait != run.CallID {
			t.pausedUntil = later(t.pausedUntil, now.Add(min(run.RetryAfter, maxRetryAfter)))
		}
		t.toldToWait = run.CallID
	}
}

// spend spaces the probes by half of the outage so far, so that the end of a short one is soon noticed.
func (b *budgets) spend(account *budget, now time.Time) {
	if account.spent = min(account.spent+1, b.credit); account.spent < b.credit {
		return
	}
	if account.emptySince.IsZero() {
		account.emptySince = now
	}
	account.nextProbe = now.Add(min(max(now.Sub(account.emptySince)/2, minProbePause), b.maxPause))
}

// noteSuccess reports whether it has earned a credit, and whether the partition may have a backlog that can go now.
func (b *budgets) noteSuccess(run Run) (earned, recovering bool) {
	paid, t := run.Share.Line.Tier == journal.LaterTry, b.troubled[run.Share.Line.Partition]
	earned = b.method.earn(paid)
	if t != nil {
		recovering = t.earn(paid) || paid
		t.hung, t.recovering, t.toldToWait = false, true, ""
	}
	return earned || recovering, recovering
}

func (account *budget) earn(paid bool) bool {
	if paid {
		account.emptySince = time.Time{}
	}
	earned := account.spent > 0
	account.spent = max(account.spent-1, 0)
	return earned
}

// turnAround has failed tries alternate between the youngest call and each call in turn. The old calls may all fail for
// reasons of their own while a young one would succeed, but they too must be reached before they expire.
func (b *budgets) turnAround(share journal.Share) {
	if t := b.troubled[share.Line.Partition]; t != nil {
		t.youngest = !share.Youngest
	}
}

// aim says where in its line a share of paid tries begins.
func (b *budgets) aim(share journal.Share) journal.Share {
	if t := b.troubled[share.Line.Partition]; t != nil && share.Line.Tier == journal.LaterTry {
		if share.Youngest = t.youngest; t.tried[share.Line].Compare(share.After) > 0 {
			share.After = t.tried[share.Line]
		}
	}
	return share
}

// moveOn notes how far the turns have got, since a call that fails goes back to its
// place. It reports whether they have come to the line's end, and now start again.
func (b *budgets) moveOn(share journal.Share, yield journal.Yield) (startsAgain bool) {
	t := b.troubled[share.Line.Partition]
	switch {
	case t == nil || share.Line.Tier != journal.LaterTry || share.Youngest:
	case yield.RanOut(share):
		_, startsAgain = t.tried[share.Line]
		delete(t.tried, share.Line)
	case len(yield.Runs) > 0:
		t.tried[share.Line] = yield.Runs[len(yield.Runs)-1].Place()
	}
	return startsAgain
}

func (b *budgets) hasHung(partition journal.Partition) bool {
	t := b.troubled[partition]
	return t != nil && t.hung
}

func (b *budgets) forgetQuiet(now time.Time) {
	for partition, t := range b.troubled {
		switch quiet := now.Sub(later(t.lastFailure, t.pausedUntil)); {
		case quiet <= quietTime:
		case t.recovering || quiet > downTime || len(b.troubled) > maxTroubled/2:
			delete(b.troubled, partition)
		default:
			t.hung, t.toldToWait = false, ""
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
