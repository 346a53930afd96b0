package reply

// This file makes tokens. A record holds the token of whoever wrote it last, and an update
// names the token that it expects. So a writer who has lost the record changes nothing.

import (
	"crypto/rand"
	"encoding/binary"
)

// NewToken returns a random token for whoever is about to write a record. It is odd, and so never 0.
func NewToken() int64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // This never fails.
	return int64(binary.LittleEndian.Uint64(random[:]) | 1)
}

// Ordinary tokens are odd, which leaves the even ones free to mark special records. These marks
// are stored, and must not change. A server that doesn't know them sees ordinary tokens.
const (
	// UnstartedToken marks a lapsed record under which no handler has ever run.
	UnstartedToken = 0x756e7374_61727464

	// MarkMask selects the bits in which a random token has one of the marks below.
	MarkMask = 0xffff

	// RefusedMark is on a lapsed record whose attempts all refused the request, as with a 401.
	// None of them was cut short, so the record needs no operator.
	RefusedMark = 0x7266

	// operatorMark is on a record that an operator has written.
	operatorMark = 0x6f70
)

// NewOperatorToken is [NewToken] for an operator, so that a settlement can later be told from a handler's answer.
func NewOperatorToken() int64 { return NewToken()&^MarkMask | operatorMark }

// IsOperatorToken reports whether [NewOperatorToken] made a token.
func IsOperatorToken(token int64) bool { return token&MarkMask == operatorMark }

// NewRefusedToken is [NewToken] with the [RefusedMark].
func NewRefusedToken() int64 { return NewToken()&^MarkMask | RefusedMark }

// IsRefusedToken reports whether [NewRefusedToken] made a token.
func IsRefusedToken(token int64) bool { return token&MarkMask == RefusedMark }
