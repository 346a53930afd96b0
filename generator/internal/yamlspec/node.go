package yamlspec

import (
	"go/token"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

// An entry is a key and its value in a mapping.
type entry struct {
	name       string
	key, value *yaml.Node
}

func (r *reader) pos(n *yaml.Node) token.Position {
	return token.Position{Filename: r.path, Line: n.Line, Column: n.Column}
}

func (r *reader) problemf(n *yaml.Node, format string, args ...any) {
	r.problems.Addf(r.pos(n), format, args...)
}

func unalias(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null"
}

// entries lists a mapping in the order it was written, with merge keys applied. No value counts as an empty mapping.
func (r *reader) entries(n *yaml.Node, what string) []entry {
	var all []entry
	r.addEntries(&all, map[string]bool{}, n, what)
	return all
}

// addEntries adds those entries of n whose names have not been taken, by its own keys before those it merges.
func (r *reader) addEntries(all *[]entry, taken map[string]bool, n *yaml.Node, what string) {
	if n = unalias(n); isNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		r.problemf(n, "%s is not a mapping; write it as lines of name: value", what)
		return
	}
	own := map[string]*yaml.Node{}
	var wanted []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key := unalias(pair[0])
		switch first := own[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.problemf(key, "this key in %s is not a name; write name: value", what)
		case first != nil:
			r.problemf(pair[0], "%q is already in %s at %s; remove or rename one", key.Value, what, r.problems.Where(r.pos(first)))
		default:
			own[key.Value] = pair[0]
			if key.Tag == "!!merge" || !taken[key.Value] {
				taken[key.Value] = true
				wanted = append(wanted, entry{key.Value, key, unalias(pair[1])})
			}
		}
	}
	for _, e := range wanted {
		if e.key.Tag != "!!merge" {
			*all = append(*all, e)
			continue
		}
		merged := []*yaml.Node{e.value}
		if e.value.Kind == yaml.SequenceNode {
			merged = e.value.Content
		}
		for _, mapping := range merged {
			r.addEntries(all, taken, mapping, "what << merges")
		}
	}
}

// The keys of each kind of mapping, which the JSON Schema must list too.
var keysOf = map[string][]string{
	"spec":    {"version", "package", "types", "services"},
	"type":    {"doc", "fields", "enum"},
	"field":   {"doc", "type", "fingerprint"},
	"service": {"doc", "name", "dedupe", "retry", "errors", "methods", "allow", "outbox"},
	"error":   append([]string{"doc", "message"}, model.ErrorOptions...),
	"method":  {"doc", "name", "request", "response", "dedupe", "retry"},
}

// An object is a mapping with fixed keys.
type object map[string]entry

// object reads a mapping of one of the kinds in keysOf.
func (r *reader) object(n *yaml.Node, kind string) object {
	o := object{}
	for _, e := range r.entries(n, "this "+kind) {
		switch {
		case slices.Contains(keysOf[kind], e.name):
			o[e.name] = e
		case kind == "spec" && strings.HasPrefix(e.name, "x-"): // a place for anchors
		default:
			r.problemf(e.key, "unknown key %q in this %s; %s", e.name, kind, diag.Hint(e.name, keysOf[kind]))
		}
	}
	return o
}

// text returns a scalar as it was typed, so that NO stays NO and 007 stays 007. No value gives "".
func (r *reader) text(e entry) string {
	if isNull(e.value) {
		return ""
	}
	if e.value.Kind != yaml.ScalarNode {
		r.problemf(e.value, "%s is not a single value; write one, in quotes if it begins with a bracket", e.name)
	}
	return e.value.Value
}

// option reads a scalar for the model to check. Booleans may be capitalized, as YAML allows.
func (r *reader) option(e entry) (model.Option, bool) {
	opt := model.Option{Name: e.name, Value: r.text(e), Pos: r.pos(e.key)}
	if e.name == "rerun" || e.name == "record" {
		opt.Value = strings.ToLower(opt.Value)
	}
	return opt, e.value.Kind == yaml.ScalarNode
}

// boolean reads true or false in any case. It gives byDefault if the key is absent or its value is refused.
func (r *reader) boolean(e entry, byDefault bool) bool {
	if e.key == nil {
		return byDefault
	}
	switch opt, isScalar := r.option(e); {
	case strings.EqualFold(opt.Value, "true"):
		return true
	case strings.EqualFold(opt.Value, "false"):
		return false
	case isScalar:
		r.problemf(e.key, "%s %q is not known; use true or false", e.name, opt.Value)
	}
	return byDefault
}

// decl names something in Go.
func (r *reader) decl(e entry, doc entry) model.Decl {
	if model.Camel(e.name) == "" {
		r.problemf(e.key, "%q has no letter or digit to make a Go name of; rename it", e.name)
	}
	return model.Decl{Name: model.Exported(e.name), Doc: r.text(doc), Pos: r.pos(e.key)}
}
