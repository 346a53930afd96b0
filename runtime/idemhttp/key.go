package idemhttp

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/mergedkey"
)

// ReadKey returns the key in an Idempotency-Key header, quoted or bare, or "" if
// there is none. A key that is repeated, in one header or several, counts once.
// A hand-written route passes the key to [idem.ContextWithKey], and an error to
// [WriteError]. The server checks the key's length and characters.
func ReadKey(header http.Header) (string, error) {
	var key string
	for i, value := range header[HeaderKey] {
		parsed, err := parseKey(strings.Trim(value, " \t"))
		switch {
		case err != nil:
			return "", err
		case parsed == "":
			return "", explain(idem.ErrBadKey, "the %s header is empty", HeaderKey)
		case i > 0 && parsed != key:
			return "", explain(idem.ErrBadKey, "there are several %s headers, and they differ", HeaderKey)
		}
		key = parsed
	}
	return key, nil
}

// mergedText returns [idem.Request.MergedKey] for the key that ReadKey found in header.
func mergedText(header http.Header, key string) string {
	if value := strings.Trim(header.Get(HeaderKey), " \t"); value != key && !strings.HasPrefix(value, `"`) {
		return value
	}
	return ""
}

func parseKey(value string) (string, error) {
	if strings.Contains(value, `"`) {
		key, err := parseList(value)
		// A bare key may hold quotes too, though not as its first character.
		if err == nil || value[0] == '"' {
			return key, err
		}
	}
	return mergedkey.Split(value), nil
}

// These follow the structured fields of RFC 9651. No parameter has a meaning here,
// so their values are only skipped.
const (
	stringPattern    = `"((?:[^"\\]|\\["\\])*)"`
	parameterPattern = `; *[a-z*][a-z0-9_.*-]*(?:=(?:%?` + stringPattern + `|[^\s",;]+))?`
)

var quotedKey = regexp.MustCompile(`^` + stringPattern + `(?:` + parameterPattern + `)*[ \t]*`)

// parseList reads copies of one key between commas. Each is quoted or bare.
func parseList(list string) (key string, err error) {
	for i, more := 0, true; more; i++ {
		list = strings.TrimLeft(list, " \t")
		quoted := quotedKey.FindStringSubmatch(list)
		if quoted != nil {
			list = list[len(quoted[0]):]
		}
		var member string
		member, list, more = strings.Cut(list, ",")
		switch {
		case quoted == nil && !strings.HasPrefix(member, `"`):
			member = strings.TrimRight(member, " \t")
		case quoted != nil && member == "":
			member = unescaper.Replace(quoted[1])
		default:
			return "", explain(idem.ErrBadKey,
				`a key in the %s header starts with a quote, so it must end with one or with parameters such as ;a=1, and escape only \" and \\`, HeaderKey)
		}
		if i > 0 && member != key {
			return "", explain(idem.ErrBadKey, "the %s header has several keys, and they differ", HeaderKey)
		}
		key = member
	}
	return key, nil
}

var (
	escaper   = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// quote leaves a key bare unless HTTP could trim, split or misread it.
func quote(key string) string {
	if !strings.ContainsAny(key, ` ",`) {
		return key
	}
	return `"` + escaper.Replace(key) + `"`
}
