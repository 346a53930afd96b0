package gosource

import (
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

const directivePrefix = "//idem:"

// A directive without options has at most this many words, however it is spaced: "// idem: outbox". More are prose.
const maxWordsOfBareDirective = 3

var (
	// A comment that nearly spells one of these is refused, since ignoring it would change the service in silence.
	guardedVerbs = []string{"service", "method", "dedupe", "retry", "error"}
	// A mistyped allow needs no such guard: the warning that it was meant to silence stays.
	// Nor does a mistyped outbox, since code that uses the outbox will not compile. It gets a warning that says why.
	verbs = append(slices.Clip(guardedVerbs), "allow", "outbox")

	// A word of a directive; a value may be in quotes.
	wordPattern = regexp.MustCompile(`(?:"[^"]*"|[^\s\p{Zs}])+`)
	// The start of a comment that may have been meant as a directive: opening, tool, separator, verb, rest.
	nearMissPattern = regexp.MustCompile(`^(/[/*]+[\s\p{Zs}]*(?:[+@]|go:)?)(\pL+)([\s\p{Zs}]*[:;.=_：-][\s\p{Zs}]*| )(\pL+)([\s\p{Zs}]*(?:\*/|$)|(?:[^=]*[^=!<>])?=(?:[^=]|$))?`)

	// A directive that runs to the end of its line. In prose, more words or a punctuation mark follow.
	wholeDirective = `idem:[ \t]?(` + strings.Join(guardedVerbs, "|") + `)(?:[ \t]+\p{Lu}\w*)?(?:[ \t]+[\w-]+=\S*[^\s.,;:)])*\s*(?:\s//.*|\*/)?$`
	// One that follows a finished sentence, which "e.g." is not, or another directive.
	appendedPattern = regexp.MustCompile(`(?:[^\s./]{2}[.!?]|\)[.!?]|。|^//[a-z]+:\S.*\s)\s*(// ?` + wholeDirective + `)`)
	// One that has a line of a /* */ comment to itself.
	blockLinePattern = regexp.MustCompile(`^[\s*]*((?:// ?)?` + wholeDirective + `)`)
	// An interface or a method that is commented out, along with its directives.
	disabledPattern = regexp.MustCompile(`(?m)^\s*(?:type \w+ interface|\w+\(.*\berror\)?\s*$)`)
)

// A directive is one //idem: comment.
type directive struct {
	verb    string
	subject string            // the NAME of //idem:error NAME
	allowed []model.Allowance // the names of //idem:allow
	options []model.Option
	pos     token.Position
}

// parseDirective reads a comment at pos. It reports a malformed or mistyped directive,
// and returns false for that and for an ordinary comment.
func parseDirective(comment string, pos token.Position, problems *diag.List) (directive, bool) {
	const looksLikeDirective = "this comment looks like a directive but would be ignored; begin it with exactly " + directivePrefix + "%s"
	if verb := mistyped(comment, guardedVerbs...); verb != "" {
		problems.Addf(pos, looksLikeDirective, verb)
		return directive{}, false
	}
	if verb := mistyped(comment, "outbox"); verb != "" && len(strings.Fields(comment)) <= maxWordsOfBareDirective {
		problems.Warnf(pos, looksLikeDirective, verb)
	}
	if !strings.HasPrefix(comment, directivePrefix) {
		return directive{}, false
	}
	spans := wordPattern.FindAllStringIndex(comment, -1)
	d := directive{verb: comment[len(directivePrefix):spans[0][1]], pos: pos}
	if !slices.Contains(verbs, d.verb) {
		problems.Addf(pos, "unknown directive %q; %s", directivePrefix+d.verb, diag.Hint(d.verb, verbs))
		return directive{}, false
	}
	for i, span := range spans[1:] {
		word, at := comment[span[0]:span[1]], pos
		at.Column += span[0]
		name, value, hasValue := strings.Cut(word, "=")
		if strings.HasPrefix(word, "//") {
			break
		}
		if d.verb == "error" && i == 0 && !hasValue {
			d.subject = word
			continue
		}
		if d.verb == "allow" {
			for name := range strings.FieldsFuncSeq(word, func(r rune) bool { return r == ',' }) {
				d.allowed = append(d.allowed, model.Allowance{Name: name, Pos: at})
			}
			continue
		}
		if !hasValue || name == "" {
			problems.Addf(at, "%q is not an option; write name=value with no space around '=', and begin a remark with //", word)
			return directive{}, false
		}
		if unquoted, err := strconv.Unquote(value); err == nil {
			value = unquoted
		}
		d.options = append(d.options, model.Option{Name: name, Value: value, Pos: at})
	}
	if d.verb == "error" && d.subject == "" {
		problems.Addf(pos, "%serror names no error; write %[1]serror ErrName", directivePrefix)
		return directive{}, false
	}
	if d.verb == "allow" && len(d.allowed) == 0 {
		problems.Addf(pos, "%sallow names nothing; add the name that the warning gives", directivePrefix)
		return directive{}, false
	}
	return d, true
}

// beginsDirective reports whether comment begins with a directive that is spelled right.
func beginsDirective(comment string) bool {
	verb, ok := strings.CutPrefix(wordPattern.FindString(comment), directivePrefix)
	return ok && slices.Contains(verbs, verb)
}

// mistyped returns the one of verbs that comment was meant to be, or "" if it is prose or spelled right.
func mistyped(comment string, verbs ...string) string {
	match := nearMissPattern.FindStringSubmatch(comment)
	if match == nil || match[1]+match[2]+match[3] == directivePrefix {
		return ""
	}
	opening, tool, separator, word := match[1], strings.ToLower(match[2]), match[3], match[4]
	verb, ours := diag.Nearest(word, verbs), tool == "idem" || tool == "idemgen"
	// The further a comment is from the right spelling, the more of the rest must be right: "idem.Service" is prose.
	switch {
	case ours && (separator == ":" || opening == "//"),
		ours && verb == word && (match[5] != "" || len(match[0]) == len(comment)),
		opening == "//" && separator == ":" && verb == word && diag.Nearest(tool, []string{"idem"}) != "":
		return verb
	}
	return ""
}

// reportBuried reports a directive that is inside the comment at pos and not at its start.
func reportBuried(comment string, pos token.Position, problems *diag.List) {
	block := strings.HasPrefix(comment, "/*")
	if mistyped(comment, guardedVerbs...) != "" || block && disabledPattern.MatchString(comment) || strings.HasPrefix(comment, "//\t") {
		return // reported already, turned off on purpose, or an example
	}
	for line := range strings.SplitSeq(comment, "\n") {
		span := appendedPattern.FindStringSubmatchIndex(line)
		if span == nil && block {
			span = blockLinePattern.FindStringSubmatchIndex(line)
		}
		if span != nil {
			at := pos
			at.Column += span[2]
			problems.Addf(at, "this looks like a directive but would be ignored; give it a // comment of its own that begins with exactly %s%s", directivePrefix, line[span[4]:span[5]])
		}
		pos.Line, pos.Column = pos.Line+1, 1
	}
}

// annotation is what the directives above one interface or method say.
type annotation struct {
	doc        string
	first      *directive // nil if there is none
	named      *directive // service or method
	outbox     *directive
	wireName   model.Option
	settings   model.Settings
	errors     []directive
	allowances []model.Allowance
}

func (a *annotation) add(d directive, problems *diag.List) {
	if a.first == nil {
		a.first, a.settings = &d, model.Settings{}
	}
	switch d.verb {
	case "dedupe", "retry":
		a.settings.Set(d.verb, d.pos, d.options, problems)
	case "error":
		d.options = d.only(problems, model.ErrorOptions...)
		a.errors = append(a.errors, d)
	case "allow":
		a.allowances = append(a.allowances, d.allowed...)
	case "outbox":
		if a.outbox != nil {
			problems.Addf(d.pos, "%s%s is already given at %s; remove one", directivePrefix, d.verb, problems.Where(a.outbox.pos))
		}
		d.only(problems)
		a.outbox = &d
	default:
		if a.named != nil {
			problems.Addf(d.pos, "%s%s is already given at %s; remove one", directivePrefix, d.verb, problems.Where(a.named.pos))
		}
		a.named = &d
		for _, opt := range d.only(problems, "name") {
			a.wireName = opt
		}
	}
}

// only returns the options of d that are allowed, and reports the others.
func (d directive) only(problems *diag.List, allowed ...string) []model.Option {
	var kept []model.Option
	for _, opt := range d.options {
		switch {
		case !slices.Contains(allowed, opt.Name):
			problems.Addf(opt.Pos, "%s has no option %q; %s", d.verb, opt.Name, diag.Hint(opt.Name, allowed))
		case slices.ContainsFunc(kept, func(k model.Option) bool { return k.Name == opt.Name }):
			problems.Addf(opt.Pos, "%s is set twice; remove one", opt.Name)
		default:
			kept = append(kept, opt)
		}
	}
	return kept
}
