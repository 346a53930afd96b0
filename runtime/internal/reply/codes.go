package reply

// This file says which codes and statuses a recorded failure may have.

import "fmt"

// IsReserved reports whether a code is one of the protocol's own.
func IsReserved(code string) bool {
	switch code {
	case "missing_key", "bad_key", "bad_request", "no_scope", "no_method", "no_result", "in_progress", "aborted",
		"indeterminate", "erased", "key_expired", "too_large", "key_reused", "internal", "unavailable":
		return true
	}
	return false
}

// CheckFailure returns an error unless a recorded failure may have this code and status.
func CheckFailure(code string, status int) error {
	if code == "" || IsReserved(code) || status < 400 || status > 599 {
		return fmt.Errorf("error %q with status %d needs a code that is not reserved, and a status from 400 to 599", code, status)
	}
	return nil
}
