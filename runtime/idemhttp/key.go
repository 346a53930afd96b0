package idemhttp

import (
	"net/http"
	"strings"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/keyheader"
)

// ReadKey returns the key in an Idempotency-Key header, quoted or bare, or "" if
// there is none. A key that is repeated, in one header or several, counts once.
// A hand-written route passes the key to [idem.ContextWithKey], and an error to
// [WriteError]. The server checks the key's length and characters.
func ReadKey(header http.Header) (string, error) {
	var key string
	for i, value := range header[HeaderKey] {
		parsed, err := keyheader.ParseHTTP(strings.Trim(value, " \t"))
		switch {
		case err != nil:
			return "", explain(idem.ErrBadKey, "the %s header %v", HeaderKey, err)
		case parsed == "":
			return "", explain(idem.ErrBadKey, "the %s header is empty", HeaderKey)
		case i > 0 && parsed != key:
			return "", explain(idem.ErrBadKey, "there are several %s headers, and they differ", HeaderKey)
		}
		key = parsed
	}
	return key, nil
}

// readNotedKey is like ReadKey, but reports a malformed or repeated header in a note. The server
// decides what to do about that, since a method that is not deduplicated needs no key.
func readNotedKey(header http.Header) (string, keyheader.Note) {
	key, err := ReadKey(header)
	if err != nil {
		return "", keyheader.Note{Unreadable: err}
	}
	if value := strings.Trim(header.Get(HeaderKey), " \t"); value != key && !strings.HasPrefix(value, `"`) {
		return key, keyheader.Note{Merged: value}
	}
	return key, keyheader.Note{}
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// quote leaves a key bare unless HTTP could trim, split or misread it.
func quote(key string) string {
	if !strings.ContainsAny(key, ` ",`) {
		return key
	}
	return `"` + escaper.Replace(key) + `"`
}
