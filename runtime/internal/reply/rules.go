package reply

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
)

// IsReserved reports whether a code is one of the protocol's own.
func IsReserved(code string) bool {
	switch code {
	case "missing_key", "bad_key", "bad_request", "no_scope", "no_method", "no_result", "in_progress", "aborted",
		"indeterminate", "erased", "key_expired", "too_large", "key_reused", "internal", "unavailable":
		return true
	}
	return false
}

// CheckFailure says why a code and status can't be those of a recorded failure.
func CheckFailure(code string, status int) error {
	if code == "" || IsReserved(code) || status < 400 || status > 599 {
		return fmt.Errorf("error %q with status %d needs a code that is not reserved, and a status from 400 to 599", code, status)
	}
	return nil
}

// NewToken returns a random mark, never 0, for whoever is about to write a record.
func NewToken() int64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return int64(binary.LittleEndian.Uint64(random[:]) | 1)
}
