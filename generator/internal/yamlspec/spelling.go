package yamlspec

// This file tells people who write a type as in Go, or in another language, how a spec spells it.

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var (
	// What other languages call the built-in types.
	synonyms = map[string]string{
		"[]byte": "bytes", "time.Time": "time", "time.Duration": "duration", "timestamp": "time", "datetime": "time",
		"integer": "int64", "long": "int64", "float": "float64", "double": "float64", "number": "float64", "boolean": "bool", "str": "string",
	}
	goContainer = regexp.MustCompile(`^(?:(\*)|(\[\d*\])|map\[\w+\])`)

	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	anyAlias      = regexp.MustCompile(`^[^#]*?(\*[\w-]+)`)
	// A Go type where a value belongs, outside a comment.
	goTypeValue = regexp.MustCompile(`^[^#]*?:[ \t]+(\*?(?:\[\d*\]|map\[\w+\])[\w\pL.*\[\]]+)`)
)

// explainGoSpellings looks for Go types that cause a syntax error: to YAML, []string is a broken list, and *Item an alias.
func (r *reader) explainGoSpellings(text, message string) {
	for pos, spelling := range r.Find(text, goTypeValue) {
		r.Problems.Addf(pos, "%s", goSpellingProblem(spelling))
	}
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		for pos, alias := range r.Find(text, anyAlias) {
			if alias[1:] == anchor[1] {
				r.Problems.Addf(pos, "%s is an alias to YAML, and there is no anchor &%s; for a pointer, write %s", alias, anchor[1], specSpelling(alias))
			}
		}
	}
}

// specSpelling translates a Go type: []*Item gives list<optional<Item>>.
func specSpelling(text string) string {
	var opened []string
	for synonyms[text] == "" && len(opened) < maxTypeDepth {
		match := goContainer.FindStringSubmatch(text)
		if match == nil {
			break
		}
		container := "map<"
		if match[1] != "" {
			container = "optional<"
		} else if match[2] != "" {
			container = "list<"
		}
		opened, text = append(opened, container), text[len(match[0]):]
	}
	return strings.Join(opened, "") + cmp.Or(synonyms[text], text) + strings.Repeat(">", len(opened))
}

func goSpellingProblem(text string) string {
	return fmt.Sprintf("%.80q is not how a spec spells this type; write %.120s", text, specSpelling(text))
}
