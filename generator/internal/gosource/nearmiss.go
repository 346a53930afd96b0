package gosource

// This file finds comments that were meant as directives and would be ignored.
//
// A near miss begins with "idem" and a verb. It is refused if it cannot be prose: it is written without
// the spaces of a sentence, as "// idem:dedupe" is, or it ends at the verb, or it sets an option.
// If it reads as a directive and could still be prose, as "// idem: error Handling" can, it gets a warning.
//
// A comment that an earlier release accepted must never become an error, so new cases get warnings.

import (
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// A near miss of one of these is refused, since ignoring it would change the service in silence.
// One of outbox gets a warning, since code that uses the outbox will not compile. One of allow needs
// nothing, since the warning that it was meant to silence stays.
var guardedVerbs = []string{"service", "method", "dedupe", "retry", "error"}

var (
	// twoWords splits a comment into its opening, a word, a separator, a second word, and the rest of its line.
	twoWords = regexp.MustCompile(`^(/[/*]+[\s\p{Zs}]*(?:[+@]|go:)?)?(\pL+)([\s\p{Zs}]*[:;.=_：-][\s\p{Zs}]*| )(\pL+)(.*)`)
	// restOfDirective matches what may follow a verb: a name, options and a remark, each optional.
	restOfDirective = regexp.MustCompile(`^(?:[ \t]+\p{Lu}\w*)?(?:[ \t]+[\w-]+=\S*[^\s.,;:)])*\s*(?:\s//.*|\*/)?$`)
	// appendedComment matches up to a // that follows the end of a sentence, which "e.g." is not, or a directive such as //nolint:all.
	appendedComment = regexp.MustCompile(`(?:[^\s./]{2}[.!?]|\)[.!?]|。|^//[a-z]+:\S.*?\s)\s*//`)

	withoutOperators = strings.NewReplacer("==", "", "!=", "", "<=", "", ">=", "")
)

// A candidate is a piece of a comment, split as a directive would be: // idem : dedupe mode=none.
type candidate struct {
	opening, tool, separator, word, rest string

	verb string // It is the verb that word is, or is a misspelling of.
}

func candidateOf(text string) (candidate, bool) {
	match := twoWords.FindStringSubmatch(text)
	if match == nil {
		return candidate{}, false
	}
	c := candidate{match[1], match[2], match[3], match[4], match[5], diag.Nearest(match[4], verbs)}
	return c, c.verb != ""
}

func (c candidate) namesIdem() bool {
	return strings.EqualFold(c.tool, "idem") || strings.EqualFold(c.tool, "idemgen")
}

// readsAsDirective keeps "idem.Service", "idem: errors are wrapped" and "item: service" from counting.
func (c candidate) readsAsDirective() bool {
	return c.namesIdem() && c.word == c.verb && restOfDirective.MatchString(c.rest)
}

func (c candidate) cannotBeProse() bool {
	switch {
	case !c.namesIdem(): // Only the tool's name may be misspelled, as in //iden:service.
		return c.opening == "//" && c.separator == ":" && c.word == c.verb && diag.Nearest(c.tool, []string{"idem"}) != ""
	case c.opening == "//" || c.separator == ":":
		return true
	}
	endsAtVerb := strings.TrimSpace(strings.TrimSuffix(c.rest, "*/")) == ""
	return c.word == c.verb && (endsAtVerb || strings.Contains(withoutOperators.Replace(c.rest), "="))
}

// report refuses a near miss or warns of it, and returns true if it was refused. The format is given the verb.
func (c candidate) report(isCertain bool, format string, pos token.Position, problems *diag.List) bool {
	if isCertain && slices.Contains(guardedVerbs, c.verb) {
		problems.Addf(pos, format, c.verb)
		return true
	}
	if c.readsAsDirective() && c.verb != "allow" {
		problems.Warnf(pos, format, c.verb)
	}
	return false
}

// reportNearMiss reports the comment at pos if it begins as a directive would, but is not spelled as one.
// It returns true if that is an error.
func reportNearMiss(comment string, pos token.Position, problems *diag.List) bool {
	const format = "this comment looks like a directive but would be ignored; begin it with exactly " + directivePrefix + "%s"
	c, ok := candidateOf(comment)
	return ok && c.opening+c.tool+c.separator != directivePrefix && c.report(c.cannotBeProse(), format, pos, problems)
}

// reportBuried reports a whole directive inside the comment at pos: on a later line of a /* */ comment,
// or appended to a finished sentence or to another directive. It is refused only if it is spelled right, but for spaces.
func reportBuried(comment string, pos token.Position, problems *diag.List) {
	const format = "this looks like a directive but would be ignored; give it a // comment of its own that begins with exactly " + directivePrefix + "%s"
	lines := strings.Split(comment, "\n")
	isExample, isDisabledCode := strings.HasPrefix(comment, "//\t"), strings.HasPrefix(comment, "/*") && slices.ContainsFunc(lines, isDeclaration)
	if isExample || isDisabledCode {
		return
	}
	for i, line := range lines {
		start := appendedAt(line)
		if start < 0 && i > 0 {
			start = len(line) - len(strings.TrimLeft(line, " \t*"))
		}
		if c, ok := candidateOf(line[max(start, 0):]); ok && start >= 0 && c.readsAsDirective() {
			at := pos
			at.Column += start
			isSpelledRight := slices.Contains([]string{"", "//", "// "}, c.opening) && strings.TrimSuffix(c.tool+c.separator, " ") == "idem:"
			c.report(isSpelledRight, format, at, problems)
		}
		pos.Line, pos.Column = pos.Line+1, 1
	}
}

// isDeclaration reports whether line begins an interface or is a method of one.
func isDeclaration(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "type ") || strings.Contains(line, "(") && strings.HasSuffix(strings.TrimSuffix(line, ")"), "error")
}

// appendedAt returns the offset of the first // in line that follows a finished sentence or a directive, or -1.
func appendedAt(line string) int {
	if span := appendedComment.FindStringIndex(line); span != nil {
		return span[1] - len("//")
	}
	return -1
}
