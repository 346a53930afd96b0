// Package mergedkey undoes the merging of a repeated key header. HTTP and gRPC both
// let a client or a proxy join the values of one header with commas.
package mergedkey

import (
	"slices"
	"strings"
)

// Split returns the key that value repeats between commas. Any other value is
// returned whole, since a key may hold commas of its own.
func Split(value string) string {
	// "7,7" is more likely to be made of two IDs that happen to be equal.
	if !strings.Contains(value, ",") || strings.Trim(value, "0123456789,") == "" {
		return value
	}
	// The second separator finds copies of a key that has commas of its own.
	for _, separator := range []string{",", ", "} {
		copies := strings.Split(value, separator)
		for i := range copies {
			copies[i] = strings.Trim(copies[i], " \t")
		}
		if len(copies) > 1 && copies[0] != "" && len(slices.Compact(copies)) == 1 {
			return copies[0]
		}
	}
	return value
}
