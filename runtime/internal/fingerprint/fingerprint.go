// Package fingerprint tells whether two requests have the same arguments.
// Fingerprints are stored: to change the form below, add a version.
//
// A fingerprint is the byte 1 and the SHA-256 of a canonical form. For Go values:
//
//	n                        nil
//	t  f                     booleans
//	#<decimal>;              numbers
//	s<length>:<bytes>        strings and byte slices
//	@<seconds>.<nanos>;      instants, without their zone
//	[<value>...]             slices and arrays
//	{<name><value>...}       maps and structs, sorted by name
//
// A pointer has the form of its target. Interfaces, and types that marshal themselves,
// have the form of their JSON.
//
// A struct has the fields that package jsonfield lists, except those tagged idem:"-" and
// those that are unset. So adding a field to a request does not change old fingerprints.
// A field is unset if it has the same form as its type's zero value. But if it marshals
// itself and JSON can omit it, it is unset only when JSON does omit it.
// After the fields comes *<name> for each embedded pointer that is not nil but has no field set.
package fingerprint

import (
	"crypto/sha256"
	"sync"
)

const version = 1

// A Sum is a fingerprint.
type Sum [1 + sha256.Size]byte

const maxPooledBytes = 64 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Of returns the fingerprint of the canonical form that appendForm writes.
func Of(appendForm func(dst []byte) ([]byte, error)) (Sum, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	form, err := appendForm((*buffer)[:0])
	if err != nil {
		return Sum{}, err
	}
	if cap(form) <= maxPooledBytes {
		*buffer = form
	}
	sum, hash := Sum{version}, sha256.Sum256(form)
	copy(sum[1:], hash[:])
	return sum, nil
}

// Comparable reports whether stored is a fingerprint of this version.
func Comparable(stored []byte) bool {
	return len(stored) == len(Sum{}) && stored[0] == version
}
