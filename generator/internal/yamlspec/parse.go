package yamlspec

import (
	"bytes"
	"errors"
	"go/token"
	"io"
	"iter"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// maxSize limits a spec, both as it is saved and with its aliases written out.
const maxSize = 8 << 20

// maxAliased limits the values that aliases add, each of which costs far more than its few bytes.
const maxAliased = 500_000

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	return io.ReadAll(io.LimitReader(file, maxSize+1))
}

// parse returns the root of the one document in text, or nil after it has reported why not.
// Parsing to nodes keeps positions, and neither expands aliases nor guesses types.
func (r *reader) parse(text []byte) *yaml.Node {
	start := token.Position{Filename: r.path}
	if len(text) > maxSize {
		r.problems.Addf(start, "the spec is larger than %d MiB; split it", maxSize>>20)
		return nil
	}
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // it replaces what it cannot decode
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			r.problems.Addf(start, "the spec is empty; begin it with version: 1")
			return nil
		case errors.Is(err, io.EOF):
			if !r.expandsWithinLimits(root) {
				return nil
			}
			return root
		case err != nil:
			r.explainSyntax(lineEnds.Replace(string(text)), err)
			return nil
		case isNull(document.Content[0]):
		case root != nil:
			r.problemf(document.Content[0], "a spec is one YAML document; move this one to a file of its own")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

var (
	lineEnds      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	anyAlias      = regexp.MustCompile(`^[^#]*?(\*[\w-]+)`)
	// A Go type where a value belongs, outside a comment.
	goTypeValue = regexp.MustCompile(`^[^#]*?:[ \t]+(\*?(?:\[\d*\]|map\[\w+\])[\w\pL.*\[\]]+)`)

	otherCauses = []struct {
		pattern *regexp.Regexp
		problem string
	}{
		{regexp.MustCompile(`([\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x84\x86-\x9F\x{FFFD}-\x{FFFF}])`), "this is not text in UTF-8; save the file as UTF-8, without control characters"},
		{regexp.MustCompile("^(```)"), "this is a Markdown fence; remove it"},
		{regexp.MustCompile(`^ *(?:[^\s:#]+:)?(\x{A0})`), "this is a no-break space; use an ordinary one"},
		{regexp.MustCompile(`^ *(\t)`), "YAML is not indented with tabs; use spaces"},
	}
)

// find yields where the first group of pattern matches, and its text, for each line.
func (r *reader) find(text string, pattern *regexp.Regexp) iter.Seq2[token.Position, string] {
	return func(yield func(token.Position, string) bool) {
		pos := token.Position{Filename: r.path}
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
func (r *reader) explainSyntax(text string, err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	message, before := parts[2], r.problems.Len()
	for pos, spelling := range r.find(text, goTypeValue) {
		r.problems.Addf(pos, "%s", goSpellingProblem(spelling))
	}
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		for pos, alias := range r.find(text, anyAlias) {
			if alias[1:] == anchor[1] {
				r.problems.Addf(pos, "%s is an alias to YAML, and there is no anchor &%s; for a pointer, write %s", alias, anchor[1], specSpelling(alias))
			}
		}
	}
	for _, cause := range otherCauses {
		for pos := range r.find(text, cause.pattern) {
			r.problems.Addf(pos, "%s", cause.problem)
			break
		}
	}
	if r.problems.Len() == before {
		line, _ := strconv.Atoi(parts[1])
		r.problems.Addf(token.Position{Filename: r.path, Line: line}, "%s; check the indentation from here on, and quote text that has ': ' or begins with a symbol", message)
	}
}

type extent struct{ bytes, aliased, values int }

// expandsWithinLimits measures root as if its aliases were written out, without doing that.
func (r *reader) expandsWithinLimits(root *yaml.Node) bool {
	anchors := map[*yaml.Node]extent{}
	var measure func(n *yaml.Node) (extent, bool)
	measure = func(n *yaml.Node) (extent, bool) {
		if n.Kind == yaml.AliasNode {
			e, complete := anchors[n.Alias]
			if !complete {
				r.problemf(n, "the alias *%s is inside its own anchor, so it has no end; remove it", n.Value)
			}
			return extent{e.bytes, e.values, e.values}, complete
		}
		total := extent{bytes: len(n.Value), values: 1}
		for _, child := range n.Content {
			e, ok := measure(child)
			if !ok {
				return total, false
			}
			total = extent{total.bytes + e.bytes, total.aliased + e.aliased, total.values + e.values}
			if total.bytes > maxSize || total.aliased > maxAliased {
				r.problemf(child, "aliases expand to more than %d MiB or %d values; use fewer", maxSize>>20, maxAliased)
				return total, false
			}
		}
		if n.Anchor != "" {
			anchors[n] = total
		}
		return total, true
	}
	_, ok := measure(root)
	return ok
}
