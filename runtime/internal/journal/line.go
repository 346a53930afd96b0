package journal

// This file says where calls queue, and what a claim does with those that it finds there.
//
// A call that is due stands in a line, with the others of its partition that have been tried as often.
// An index leads from one line to the next. So a worker reaches every tenant without reading
// another tenant's backlog, or any of the calls that are not due.

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"
)

// A Queue groups the calls that the same workers can run: those of one method, in one outbox or
// in none. A worker claims only from the queues that it serves.
type Queue int64

// QueueOf returns the queue for a method's steps calls, or for its entries in an outbox.
// The numbers are stored, so they must never change.
func QueueOf(outbox, service, method string, needsAnswerFunction bool) Queue {
	sum := sha256.Sum256(fmt.Appendf(nil, "idem queue 1 %d:%s %d:%s %d:%s %t",
		len(outbox), outbox, len(service), service, len(method), method, needsAnswerFunction))
	return Queue(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// A Partition stands for a tenant. It is a hash of the tenant's name, and zero for no name.
type Partition int64

const partitionBits = 56

// PartitionOf returns the partition that has a name.
func PartitionOf(name string) Partition {
	if name == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(name))
	return Partition(binary.BigEndian.Uint64(sum[:]) >> (64 - partitionBits))
}

// A Tier says which try a call is in line for. The values are stored.
type Tier int

// The tiers.
const (
	NoLine Tier = iota // The call is not due, or no worker has noticed yet that it is.
	FirstTry
	SecondTry
	LaterTry
)

// TierAfter returns the tier of a call that has been tried a number of times.
func TierAfter(attempts int) Tier { return min(FirstTry+Tier(attempts), LaterTry) }

// A Line holds due calls, the oldest first.
type Line struct {
	Queue     Queue
	Tier      Tier
	Partition Partition
}

// StartOf returns the place before the first line of a tier.
func StartOf(queue Queue, tier Tier) Line { return Line{queue, tier, -1} }

// number returns the line as it is stored.
func (l Line) number() int64 {
	if l.Tier == NoLine {
		return 0
	}
	return int64(l.Tier)<<partitionBits + int64(l.Partition)
}

func lineAt(queue Queue, number int64) Line {
	return Line{queue, Tier(number >> partitionBits), Partition(number & (1<<partitionBits - 1))}
}

// NextLine returns the line in which a call stands once it is due.
func (c Call) NextLine() Line { return Line{c.Queue, TierAfter(c.Attempts), c.Partition} }

// firstLine returns where a new call stands.
func (c Call) firstLine(delay time.Duration) Line {
	if delay > 0 {
		return Line{Queue: c.Queue}
	}
	return c.NextLine()
}

// PageSize is how many calls one look reads.
const PageSize = 128

// A Page has the line of each call that a look has found, so it may have a line many times.
type Page []Line

// Full reports whether another look may find more.
func (p Page) Full() bool { return len(p) >= PageSize }

// A Place is where a call stands in its line.
type Place struct {
	Due time.Time
	ID  string
}

// Compare orders places from the front of a line.
func (p Place) Compare(other Place) int {
	return cmp.Or(p.Due.Compare(other.Due), cmp.Compare(p.ID, other.ID))
}

// Place returns where the call stood when it was read.
func (c Call) Place() Place { return Place{c.Due, c.ID} }

// A Share says how many calls to claim from a line, and from where in it.
type Share struct {
	Line  Line
	Limit int

	// Spare is how many more calls to read, in case some are refused.
	Spare int

	// After, if set, passes over the calls up to a place.
	After Place

	// Youngest takes calls from the line's end, and ignores After.
	Youngest bool
}

func (s Share) reads() int { return s.Limit + s.Spare }

// A ClaimRequest says which calls to claim.
type ClaimRequest struct {
	Shares []Share

	// RunsFor is how long after the claim a run may still be sending.
	RunsFor time.Duration

	// Judge is asked about each call that is found, and returns how long to keep it from other workers.
	// If it returns a refusal, the call stays in its place for another worker.
	Judge func(Call) (hold time.Duration, refusal error)
}

// A Yield is what a claim has got from one share.
type Yield struct {
	// Runs have their new token and attempts.
	Runs []Call

	// Found also counts the calls that were refused, or were past their deadline.
	Found, Refused int

	// LastRefused is the place of the last call that was refused.
	LastRefused Place
}

// RanOut reports whether the claim of a share has come to the end of its line.
func (y Yield) RanOut(share Share) bool { return len(y.Runs) < share.Limit && y.Found < share.reads() }

// A verdict is what a claim does with the calls that it has found.
type verdict struct {
	yields []Yield

	// holds has the IDs of the runs, by how long they are held.
	holds map[time.Duration][]string

	// stuck has the IDs of calls that are past their deadline.
	stuck []string

	// unexplained has the IDs of refused calls that have no error for an operator to read, by the refusal.
	unexplained map[string][]string
}

// judge sorts the calls that were found for each share into those to run, those to leave and those that are stuck.
// All the runs get the same token, so that one statement can claim many calls.
func (r ClaimRequest) judge(found map[Line][]Call, token int64) verdict {
	v := verdict{yields: make([]Yield, len(r.Shares)), holds: map[time.Duration][]string{}, unexplained: map[string][]string{}}
	for i, share := range r.Shares {
		yield := &v.yields[i]
		for _, call := range found[share.Line] {
			if len(yield.Runs) == share.Limit {
				break
			}
			if yield.Found++; call.Stuck() {
				v.stuck = append(v.stuck, call.ID)
				continue
			}
			hold, refusal := r.Judge(call)
			if refusal != nil {
				yield.Refused, yield.LastRefused = yield.Refused+1, call.Place()
				if reason := shortError(refusal.Error()); call.LastError == "" {
					v.unexplained[reason] = append(v.unexplained[reason], call.ID)
				}
				continue
			}
			call.Token, call.Attempts = token, call.Attempts+1
			yield.Runs, v.holds[hold] = append(yield.Runs, call), append(v.holds[hold], call.ID)
		}
	}
	return v
}
