package idemhttp

import (
	"net/http"
	"strings"

	"github.com/idemgen/idemgen/runtime/idem"
)

// ReadKey returns the key in an Idempotency-Key header, quoted or bare, or "" if
// there is none. A hand-written route passes it to [idem.ContextWithKey], and an
// error to [WriteError]. The server checks the key's length and characters.
func ReadKey(header http.Header) (string, error) {
	var key string
	for i, value := range header[HeaderKey] {
		parsed, ok := unquote(strings.Trim(value, " \t"))
		switch {
		case !ok:
			return "", explain(idem.ErrBadKey, `the %s header starts with a quote, so it must end with one, and escape only \" and \\`, HeaderKey)
		case parsed == "":
			return "", explain(idem.ErrBadKey, "the %s header is empty", HeaderKey)
		case i > 0 && parsed != key:
			return "", explain(idem.ErrBadKey, "there are several %s headers, and they differ", HeaderKey)
		}
		key = parsed
	}
	return key, nil
}

// unquote reads a structured-field string (RFC 9651), and leaves a bare value as it is.
func unquote(value string) (string, bool) {
	if !strings.HasPrefix(value, `"`) {
		return value, true
	}
	var key strings.Builder
	for i := 1; i < len(value); i++ {
		switch value[i] {
		case '"':
			return key.String(), i == len(value)-1
		case '\\':
			if i++; i == len(value) || value[i] != '"' && value[i] != '\\' {
				return "", false
			}
		}
		key.WriteByte(value[i])
	}
	return "", false
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// quote leaves a key bare unless HTTP could trim, split or misread it.
func quote(key string) string {
	if !strings.ContainsAny(key, ` ",`) {
		return key
	}
	return `"` + escaper.Replace(key) + `"`
}
