// Package keyheader has what transports and the server share about the header that
// carries a key. HTTP and gRPC both let a client or a proxy join the values of a
// repeated header with commas.
package keyheader

import (
	"regexp"
	"slices"
	"strings"
)

// generated matches the keys of this module's sources and of steps, and UUIDs.
var generated = regexp.MustCompile(`^(?:sf-\d{19}(?:-\w+)?|st-[0-9a-f]{32}|[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})$`)

// Split returns the key that value repeats, as in "k, k". Any other value is
// returned whole, since a key may hold commas of its own.
func Split(value string) string {
	if !strings.Contains(value, ",") {
		return value
	}
	// Without the space, "ab,ab" may well be one key, made of two names that happen to be equal.
	if key := repeated(value, ","); generated.MatchString(key) {
		return key
	}
	if key := repeated(value, ", "); key != "" {
		return key
	}
	return value
}

// repeated returns the text of which value is several copies, or "".
func repeated(value, separator string) string {
	copies := strings.Split(value, separator)
	for i := range copies {
		copies[i] = strings.Trim(copies[i], " \t")
	}
	if len(copies) > 1 && len(slices.Compact(copies)) == 1 {
		return copies[0]
	}
	return ""
}
