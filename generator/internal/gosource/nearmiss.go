package gosource

// This file finds comments that were meant as directives and would be ignored. The rule is that a near miss
// begins with "idem" and a verb, and is not prose: either no space sets it off as a sentence would be, as in
// "// idem:dedupe" and "//idem dedupe", or nothing but a directive's options follows.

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

// looseDirective matches two words and the punctuation around them. Its last group matches only if
// what follows them could be the rest of a directive: a name, options and a remark, each optional.
var looseDirective = regexp.MustCompile(`^([/*]*[\s\p{Zs}]*(?:[+@]|go:)?)(\pL+)([:;.=_：\s\p{Zs}-]+)(\pL+)` +
	`((?:\s+\p{Lu}\w*)?(?:\s+[\w-]+\s*=\s*\S*[^\s.,;:)])*\s*(?:\s//.*|\*/)?$)?`)

// A likeness says how a piece of a comment resembles a directive.
type likeness struct {
	verb      string
	hasPrefix bool // the verb follows exactly //idem:
	whole     bool // the text reads as a directive up to its end, and does not only begin as one
}

// resembles reports whether text would be a directive if its first two words were written right.
func resembles(text string) (likeness, bool) {
	match := looseDirective.FindStringSubmatch(text)
	if match == nil {
		return likeness{}, false
	}
	opening, tool, separator, word, rest := match[1], strings.ToLower(match[2]), match[3], match[4], match[5]
	found := likeness{diag.Nearest(word, verbs), opening+match[2]+separator == directivePrefix, len(match[0]) == len(text) || rest != ""}
	isOurs := tool == "idem" || tool == "idemgen"
	if isOurs && (separator == ":" || opening == "//") {
		return found, found.verb != "" // Prose is not written so tightly, so even a misspelled verb counts.
	}
	// This keeps "idem.Service", "idem: errors are wrapped" and "item: service" from counting.
	isOurs = isOurs || opening == "//" && separator == ":" && diag.Nearest(tool, []string{"idem"}) != ""
	return found, isOurs && found.verb == word && found.whole
}

// reportNearMiss reports the comment at pos if it begins as a directive would, but is not spelled as one.
// It returns true if that is an error.
func reportNearMiss(comment string, pos token.Position, problems *diag.List) bool {
	const format = "this comment looks like a directive but would be ignored; begin it with exactly " + directivePrefix + "%s"
	switch found, ok := resembles(comment); {
	case !ok || found.hasPrefix:
	case slices.Contains(guardedVerbs, found.verb):
		problems.Addf(pos, format, found.verb)
		return true
	case found.verb == "outbox" && found.whole:
		problems.Warnf(pos, format, found.verb)
	}
	return false
}

// reportBuried reports a whole directive inside the comment at pos: on a later line of a /* */ comment,
// or appended to a finished sentence or to another directive.
func reportBuried(comment string, pos token.Position, problems *diag.List) {
	isExample := strings.HasPrefix(comment, "//\t")
	isDisabledCode := strings.HasPrefix(comment, "/*") && (strings.Contains(comment, "context.Context") || strings.Contains(comment, "interface {"))
	if isExample || isDisabledCode {
		return
	}
	for i, line := range strings.Split(comment, "\n") {
		start := appendedAt(line)
		if start < 0 && i > 0 {
			start = len(line) - len(strings.TrimLeft(line, " \t*"))
		}
		if start >= 0 {
			if found, ok := resembles(line[start:]); ok && found.whole && slices.Contains(guardedVerbs, found.verb) {
				at := pos
				at.Column += start
				problems.Addf(at, "this looks like a directive but would be ignored; give it a // comment of its own that begins with exactly %s%s", directivePrefix, found.verb)
			}
		}
		pos.Line, pos.Column = pos.Line+1, 1
	}
}

// appendedAt returns the offset of a second // in line, if a finished sentence or a directive such as //nolint:all comes before it, and else -1.
func appendedAt(line string) int {
	before, _, found := strings.Cut(strings.TrimPrefix(line, "//"), "//")
	text := strings.TrimSpace(before)
	firstWord, _, _ := strings.Cut(before, " ")
	endsSentence := strings.TrimRight(text, ".!?。") != text && !strings.HasSuffix(text, "e.g.") && !strings.HasSuffix(text, "i.e.")
	if !found || !endsSentence && !strings.Contains(firstWord, ":") {
		return -1
	}
	return strings.Index(line, before) + len(before)
}
