package bridge

// This file has the numbers on which packages idem and durable must agree.

import (
	"time"

	"github.com/idemgen/idemgen/runtime/retry"
)

const (
	// MaxNameBytes bounds keys, scopes and names, so that every store can index them.
	MaxNameBytes = 255

	// DefaultTTL is how long records are kept if a method declares no ttl.
	DefaultTTL = 24 * time.Hour

	// DefaultRecoverFor is how long a steps call, or a call in an outbox, is retried before it is stuck.
	DefaultRecoverFor = 12 * time.Hour
)

// ConflictReruns says how often and how soon a transaction is run again after it has lost
// to another one, in a deadlock or a serialization failure.
var ConflictReruns = retry.Policy{Attempts: 20, Backoff: 2 * time.Millisecond, MaxBackoff: 200 * time.Millisecond}
