package emit

import (
	"go/build/constraint"
	doccomment "go/doc/comment"
	"strconv"
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"
)

// docComment is the comment of a top-level declaration, laid out as gofmt would lay it out. Rendering does not
// do that, since it takes a comment for a doc comment only if the code after it is formatted already.
func docComment(doc string) *jen.Statement {
	var text []byte
	for line := range strings.Lines(strings.TrimSpace(doc)) {
		text = append(text, plainText(line)+"\n"...)
	}
	for range 2 { // A badly indented list may need a second pass to settle.
		before := string(text)
		if text = new(doccomment.Printer).Comment(new(doccomment.Parser).Parse(before)); string(text) == before {
			break
		}
	}
	return commentLines(string(text))
}

// comment is the comment of a field or of an interface's method, which gofmt leaves as it is.
func comment(text string) *jen.Statement { return commentLines(strings.TrimSpace(text)) }

// commentLines turns text into line comments, each with its line break.
func commentLines(text string) *jen.Statement {
	lines := jen.Null()
	for line := range strings.Lines(text) {
		lines.Comment(commentLine(line)).Line()
	}
	return lines
}

func commentLine(line string) string {
	if line = plainText(line); line == "" || line[0] == '\t' {
		return "//" + line
	}
	return "// " + line
}

// plainText keeps a line of the user's from ending its comment, changing how the code around it is shown, or acting as a directive.
func plainText(line string) string {
	line = strings.TrimRightFunc(strings.Map(func(r rune) rune {
		// Searching the tables for every letter would take a tenth of a large run.
		isPlainASCII := r == '\t' || ' ' <= r && r <= '~'
		if !isPlainASCII && (unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || r == '\uFEFF') {
			return ' '
		}
		return r
	}, line), unicode.IsSpace)
	// The space after the slashes disarms every directive but +build, which gofmt would move to the top of the file.
	if constraint.IsPlusBuild("// " + line) {
		return strconv.Quote(strings.TrimSpace(line))
	}
	return line
}
