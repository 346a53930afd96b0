package durable

import (
	"math/rand/v2"
	"time"

	"github.com/idemgen/idemgen/runtime/retry"
)

// calleeState is what one run has learned of an outbox's callee.
type calleeState int

const (
	calleeNotAsked calleeState = iota
	calleeUp
	calleeDown
)

// outagesToOpen is how many sends in a row must meet an outage before a callee counts as down.
const outagesToOpen = 8

var probePauses = retry.Policy{Backoff: 100 * time.Millisecond, MaxBackoff: 5 * time.Second}

// A breaker spares a callee that is down. Each entry has a backoff of its own, but a long
// backlog would still send every entry once. So while the breaker is open, a lane sends
// one entry at a time as a probe, with a growing pause in between.
type breaker struct {
	outages   int // It counts the sends that have failed since the callee last answered.
	probes    int
	nextProbe time.Time
}

func (b *breaker) isOpen() bool { return b.outages >= outagesToOpen }

// note takes in what a run has learned of the callee. One answer closes the breaker.
func (b *breaker) note(callee calleeState) {
	switch callee {
	case calleeUp:
		*b = breaker{}
	case calleeDown:
		// Sends that fail together lengthen the pause only once.
		if b.outages++; b.isOpen() && !b.isPaused() {
			b.probes++
			b.nextProbe = time.Now().Add(probePauses.Delay(b.probes, rand.Float64()))
		}
	}
}

func (b *breaker) isPaused() bool { return time.Now().Before(b.nextProbe) }

// limit returns how many runs the lane may have now.
func (b *breaker) limit(concurrency int) int {
	switch {
	case !b.isOpen():
		return concurrency
	case b.isPaused():
		return 0
	}
	return 1
}

// nextProbeTakesNewest makes every other probe take the newest entry. The oldest ones may all fail
// for a reason of their own, such as one tenant's credentials, while the callee is well.
func (b *breaker) nextProbeTakesNewest() bool { return b.probes%2 == 1 }

// pauseEnds returns a channel that is ready when a probe may be sent, or nil if there is no pause.
func (b *breaker) pauseEnds() <-chan time.Time {
	if !b.isPaused() {
		return nil
	}
	return time.After(time.Until(b.nextProbe))
}
