package records

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/backend"
)

// A Dialect is what differs in one database's SQL and errors. Its SQL numbers
// parameters from $1, and names the table idem_records.
type Dialect struct {
	Name  string // of its folder of migrations
	Quote string // around identifiers

	Now     string // Now is an expression for the database's clock.
	FromNow string // FromNow formats the time that lies a parameter's microseconds ahead.
	Micros  string // Micros formats a time as microseconds since 1970.

	// InWindow ends a SELECT of no table, so that it yields a row only if the clock
	// is between $10 and $11.
	InWindow string

	Fresh    string // Fresh is a prefix that makes a statement see every earlier commit.
	OnUpdate string // OnUpdate holds assignments to add to each update.

	LocalLocks bool // LocalLocks is set for a cluster whose nodes don't see each other's row locks.

	BeforePurge   string // BeforePurge, if set, runs first in the purge's transaction.
	Purge         string // Purge deletes up to $1 expired records.
	MigrationLock string // MigrationLock keeps out other migrations until the transaction ends.

	LostRace func(error) bool // The statement met another one, wrote nothing, and can be repeated.
	NoTable  func(error) bool // The statement named a table that does not exist.
	ReadOnly func(error) bool // The server takes no writes, like a primary that has been demoted.

	// Refusal says what to do about an error with which the database definitely
	// refused to commit a call. For any other, such as an outage, it returns "".
	Refusal func(error) (advice string)
}

// Retry repeats work for as long as it only loses races, until ctx ends.
func (d *Dialect) Retry(ctx context.Context, work func(context.Context) error) error {
	const longestPause = 20 * time.Millisecond
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, longestPause) {
		err := work(ctx)
		if err == nil || !errors.Is(err, errRaced) && !d.LostRace(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(rand.N(pause)):
		}
	}
}

// Advice for [Dialect.Refusal] that suits every database.
const (
	AdviceEnded = "a tx handler must not commit or roll back its transaction, or on MySQL run DDL, " +
		"and it must return the errors of its statements"
	AdviceDeferred = "nothing was committed, because the handler's writes break a constraint that is checked at commit; " +
		"check it in the handler, and return a declared error"
	AdviceOther = "nothing was committed; look for a trigger, a missing grant, or a setting that the handler changed"
)

// ErrEndedByHandler means that a call's transaction, or the claim in it, was gone
// by the time the handler returned.
var ErrEndedByHandler = backend.ErrEndedEarly

// ExplainCommit returns the error of a commit as [idem.Tx] must report it.
func (d *Dialect) ExplainCommit(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, ErrEndedByHandler) {
		return Refused(err, AdviceEnded)
	}
	if advice := d.Refusal(err); advice != "" {
		return Refused(err, advice)
	}
	return err
}

// Refused marks a commit's error as the handler's doing, and not an outage.
func Refused(err error, advice string) error {
	return refusal{fmt.Errorf("%w; %s", err, advice), advice == AdviceEnded}
}

type refusal struct {
	error
	endedByHandler bool
}

func (r refusal) Unwrap() []error { return []error{r.error, idem.ErrInternal} }

func (r refusal) Is(target error) bool {
	return r.endedByHandler && errors.Is(target, ErrEndedByHandler)
}
