package jsonwire

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf16"
)

const escapeLength = len(`\u0000`)

// CheckSurrogates refuses JSON with an escape for half of a UTF-16 surrogate pair, as JavaScript
// writes for a string that was cut inside an emoji. encoding/json would turn it into U+FFFD.
// It is no part of [Decode], because a recorded reply must stay readable whatever it holds.
func CheckSurrogates(data []byte) error {
	for {
		start := bytes.IndexByte(data, '\\')
		if start < 0 {
			return nil
		}
		data = data[start:]
		switch first := escapedUnit(data); {
		case !utf16.IsSurrogate(first):
			data = data[min(2, len(data)):] // past the escaped character, which may be a backslash
		case utf16.DecodeRune(first, escapedUnit(data[escapeLength:])) == unicode.ReplacementChar:
			return fmt.Errorf("a string has %s, which is half of a surrogate pair; it may have been cut in the middle of a character", data[:escapeLength])
		default:
			data = data[2*escapeLength:]
		}
	}
}

// escapedUnit returns the value of the \u escape that data begins with, or 0 if it begins with none.
func escapedUnit(data []byte) rune {
	if len(data) < escapeLength || !bytes.HasPrefix(data, []byte(`\u`)) {
		return 0
	}
	unit, _ := strconv.ParseUint(string(data[2:escapeLength]), 16, 16)
	return rune(unit)
}
