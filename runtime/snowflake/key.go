package snowflake

import (
	"strconv"
	"strings"
)

// Keys are padded to the digits of the greatest ID, so that they sort as IDs do.
const (
	keyPrefix = "sf-"
	zeroKey   = keyPrefix + "0000000000000000000"
)

// Key returns the ID as an idempotency key: "sf-" and 19 digits.
func (id ID) Key() string {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], uint64(id), 10)
	return zeroKey[:max(len(zeroKey)-len(digits), len(keyPrefix))] + string(digits)
}

// ParseKey returns the ID in a key that is "sf-" and 19 digits, alone or followed
// by "-" and a tag. Any other key carries no ID, even if it begins with "sf-".
func ParseKey(key string) (ID, bool) {
	rest, ok := strings.CutPrefix(key, keyPrefix)
	digits, _, _ := strings.Cut(rest, "-")
	if !ok || len(digits) != len(zeroKey)-len(keyPrefix) {
		return 0, false
	}
	id, err := strconv.ParseUint(digits, 10, 64)
	return ID(id), err == nil
}
