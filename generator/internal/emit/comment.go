package emit

import (
	"fmt"
	"go/build/constraint"
	"go/format"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dave/jennifer/jen"
)

// docComment gives the comment for a top-level declaration, as gofmt would lay it out.
func (e *emitter) docComment(doc string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.TrimSpace(doc)) {
		text.WriteString(commentLine(line) + "\n")
	}
	if isPlain(doc) {
		return text.String()
	}
	// gofmt knows a doc comment only in a whole file, and may need a second pass to settle a list.
	const before, after = "package p\n\n", "var _ int\n"
	file := []byte(before + text.String() + after)
	for range 2 {
		var err error
		file, err = format.Source(file)
		e.check(err)
	}
	return strings.TrimSuffix(strings.TrimPrefix(string(file), before), after)
}

// isPlain reports whether gofmt leaves a doc comment alone: it is one paragraph, with no list, link definition or quotes to curl.
func isPlain(doc string) bool {
	for line := range strings.Lines(doc) {
		if first, _ := utf8.DecodeRuneInString(line); !unicode.IsLetter(first) {
			return false
		}
	}
	return !strings.Contains(doc, "``") && !strings.Contains(doc, "''")
}

// comment turns text into line comments, each with its line break.
func comment(text string) *jen.Statement {
	lines := jen.Null()
	for line := range strings.Lines(strings.TrimSpace(text)) {
		lines.Comment(commentLine(line)).Line()
	}
	return lines
}

// commentLine keeps a line of the user's from being anything but text.
func commentLine(line string) string {
	line = strings.TrimRightFunc(strings.Map(func(r rune) rune {
		if r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || r == '\uFEFF' {
			return ' '
		}
		return r
	}, line), unicode.IsSpace)
	// The space after the slashes disarms every directive but this one, which gofmt would move to the top of the file.
	if constraint.IsPlusBuild("// " + line) {
		line = fmt.Sprintf("%q", strings.TrimSpace(line))
	}
	if line == "" || line[0] == '\t' {
		return "//" + line
	}
	return "// " + line
}
