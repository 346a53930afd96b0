package yamldoc

import (
	"go/token"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

	commonCauses = []struct {
		pattern *regexp.Regexp
		problem string
	}{
		{regexp.MustCompile(`([\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x84\x86-\x9F\x{FFFD}-\x{FFFF}])`), "this is not text in UTF-8; save the file as UTF-8, without control characters"},
		{regexp.MustCompile(`^(<{7}|={7}|>{7})`), "this marks a merge conflict; resolve it, and remove the marks"},
		{regexp.MustCompile("^(```)"), "this is a Markdown fence; remove it"},
		{regexp.MustCompile(`^ *(?:[^\s:#]+:)?(\x{A0})`), "this is a no-break space; use an ordinary one"},
		{regexp.MustCompile(`^ *(\t)`), "YAML is not indented with tabs; use spaces"},
	}
)

// Find yields where the first group of pattern matches, and its text, for each line.
func (r *Reader) Find(text string, pattern *regexp.Regexp) iter.Seq2[token.Position, string] {
	return func(yield func(token.Position, string) bool) {
		pos := token.Position{Filename: r.Path}
		for line := range strings.Lines(text) {
			pos.Line++
			if span := pattern.FindStringSubmatchIndex(line); span != nil {
				if pos.Column = utf8.RuneCountInString(line[:span[2]]) + 1; !yield(pos, line[span[2]:span[3]]) {
					return
				}
			}
		}
	}
}

// explainSyntax looks for the usual causes of a syntax error, because the parser's message often has no line or a wrong one.
func (r *Reader) explainSyntax(text string, err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	message, before := parts[2], r.Problems.Len()
	if r.ExplainSyntax != nil {
		r.ExplainSyntax(text, message)
	}
	for _, cause := range commonCauses {
		for pos := range r.Find(text, cause.pattern) {
			r.Problems.Addf(pos, "%s", cause.problem)
			break
		}
	}
	if r.Problems.Len() == before {
		line, _ := strconv.Atoi(parts[1])
		r.Problems.Addf(token.Position{Filename: r.Path, Line: line}, "%s; check the indentation from here on, and quote text that has ': ' or begins with a symbol", message)
	}
}
