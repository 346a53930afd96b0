// Package recordstate derives a record's state from what is stored, for every store.
package recordstate

import "github.com/idemgen/idemgen/runtime/idem"

// Of returns the state of a record that exists. The two times are by the store's
// clock, in any one unit, and leaseEnds counts only if the record has a lease.
func Of(hasReply, hasLease bool, leaseEnds, now int64) idem.State {
	switch {
	case hasReply:
		return idem.StateAnswered
	case !hasLease:
		return idem.StateIndeterminate
	case leaseEnds > now:
		return idem.StateRunning
	}
	return idem.StateLapsed
}
