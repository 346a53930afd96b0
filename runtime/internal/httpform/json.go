package httpform

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxInlineObject is the length above which an object is replaced by its hash. Otherwise
// each enclosing object would copy it again, and deep nesting would take quadratic time.
const maxInlineObject = 256

// appendJSON appends a JSON text without its white space, its choice of escapes and the
// order of its members. Numbers keep their spelling, since 1.0 does not decode where 1
// does. It fails if the text is invalid, or has characters that a decoder would replace.
func appendJSON(dst, text []byte) (_ []byte, ok bool) {
	if !json.Valid(text) || !utf8.Valid(text) {
		return nil, false
	}
	w := jsonWalker{rest: text, form: dst}
	w.value()
	return w.form, !w.ambiguous
}

// A jsonWalker turns valid JSON into its form in one pass, without building a tree.
type jsonWalker struct {
	rest      []byte
	form      []byte
	ambiguous bool
}

// A member is the part form[start:end], which holds its name at form[nameStart:nameEnd].
type member struct{ start, nameStart, nameEnd, end int }

// peek returns the first byte of the next token. It skips commas and colons, which add nothing once the text is known to be valid.
func (w *jsonWalker) peek() byte {
	for {
		switch c := w.rest[0]; c {
		case ' ', '\t', '\r', '\n', ',', ':':
			w.rest = w.rest[1:]
		default:
			return c
		}
	}
}

// take moves the next n bytes to the form.
func (w *jsonWalker) take(n int) {
	w.form, w.rest = append(w.form, w.rest[:n]...), w.rest[n:]
}

func (w *jsonWalker) value() {
	switch w.peek() {
	case '{':
		w.object()
	case '[':
		for w.take(1); w.peek() != ']'; {
			w.value()
		}
		w.take(1)
	case '"':
		w.form = appendText(w.form, w.text())
	default:
		end := bytes.IndexAny(w.rest, " \t\r\n,]}")
		if end < 0 {
			end = len(w.rest)
		}
		w.take(end)
		w.form = append(w.form, ';')
	}
}

// text reads a string, and returns it unescaped.
func (w *jsonWalker) text() []byte {
	end, escaped := 1, false
	for ; w.rest[end] != '"'; end++ {
		if w.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	quoted := w.rest[:end+1]
	if w.rest = w.rest[end+1:]; !escaped {
		return quoted[1:end]
	}
	var text string
	err := json.Unmarshal(quoted, &text)
	unescaped := []byte(text)
	// Unmarshal turns every lone surrogate into RuneError, so different texts would get the same form.
	w.ambiguous = w.ambiguous || err != nil || bytes.ContainsRune(unescaped, utf8.RuneError)
	return unescaped
}

func (w *jsonWalker) object() {
	start := len(w.form)
	members := make([]member, 0, 8)
	for w.take(1); w.peek() != '}'; {
		m, name := member{start: len(w.form)}, w.text()
		w.form = appendText(w.form, name)
		m.nameStart, m.nameEnd = len(w.form)-len(name), len(w.form)
		w.value()
		m.end = len(w.form)
		members = append(members, m)
	}

	// Of two members with one name, a decoder takes the first or the last, and
	// encoding/json ignores case. So such members keep their order.
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(compareFolded(w.form[a.nameStart:a.nameEnd], w.form[b.nameStart:b.nameEnd]), a.start-b.start)
	})
	end := len(w.form)
	for _, m := range members {
		w.form = append(w.form, w.form[m.start:m.end]...)
	}
	w.form = append(w.form[:start+1], w.form[end:]...)
	w.take(1)

	if object := w.form[start:]; len(object) > maxInlineObject {
		w.form = appendHash(w.form[:start], object)
	}
}

// compareFolded orders two names without regard to case.
func compareFolded(a, b []byte) int {
	for len(a) > 0 && len(b) > 0 {
		x, xSize := utf8.DecodeRune(a)
		y, ySize := utf8.DecodeRune(b)
		if order := cmp.Compare(unicode.ToLower(unicode.ToUpper(x)), unicode.ToLower(unicode.ToUpper(y))); order != 0 {
			return order
		}
		a, b = a[xSize:], b[ySize:]
	}
	return len(a) - len(b)
}
