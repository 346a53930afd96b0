package yamldoc

import (
	"go/token"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// An Entry is a key and its value in a mapping.
type Entry struct {
	Name       string
	Key, Value *yaml.Node
}

// Pos returns where n begins.
func (r *Reader) Pos(n *yaml.Node) token.Position {
	return token.Position{Filename: r.Path, Line: n.Line, Column: n.Column}
}

// Problemf reports a problem at n.
func (r *Reader) Problemf(n *yaml.Node, format string, args ...any) {
	r.Problems.Addf(r.Pos(n), format, args...)
}

// Unalias returns the node that n stands for, which is n itself unless it is an alias.
func Unalias(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether n is absent or has no value.
func IsNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null"
}

// Entries lists a mapping in the order it was written. No value counts as an empty mapping.
func (r *Reader) Entries(n *yaml.Node, what string) []Entry {
	var all []Entry
	r.addEntries(&all, map[string]bool{}, n, what)
	return all
}

// addEntries adds the entries of n whose names are not yet taken. The keys that n has itself win over those that it merges.
func (r *Reader) addEntries(all *[]Entry, taken map[string]bool, n *yaml.Node, what string) {
	if n = Unalias(n); IsNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		r.Problemf(n, "%s is not a mapping; write it as lines of name: value", what)
		return
	}
	own := map[string]*yaml.Node{}
	var wanted []Entry
	for pair := range slices.Chunk(n.Content, 2) {
		key := Unalias(pair[0])
		switch first := own[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.Problemf(key, "this key in %s is not a name; write name: value", what)
		case first != nil:
			r.Problemf(pair[0], "%q is already in %s at %s; remove or rename one", key.Value, what, r.Problems.Where(r.Pos(first)))
		default:
			own[key.Value] = pair[0]
			if r.isMerge(key) || !taken[key.Value] {
				taken[key.Value] = true
				wanted = append(wanted, Entry{key.Value, key, Unalias(pair[1])})
			}
		}
	}
	for _, e := range wanted {
		if !r.isMerge(e.Key) {
			*all = append(*all, e)
			continue
		}
		merged := []*yaml.Node{e.Value}
		if e.Value.Kind == yaml.SequenceNode {
			merged = e.Value.Content
		}
		for _, mapping := range merged {
			r.addEntries(all, taken, mapping, "what << merges")
		}
	}
}

func (r *Reader) isMerge(key *yaml.Node) bool { return r.MergeKeys && key.Tag == "!!merge" }

// Text returns a scalar as it was typed, so that NO stays NO and 007 stays 007. No value gives "".
func (r *Reader) Text(e Entry) string {
	if IsNull(e.Value) {
		return ""
	}
	if e.Value.Kind != yaml.ScalarNode {
		r.Problemf(e.Value, "%s is not a single value; write one, in quotes if it begins with a bracket", e.Name)
	}
	return e.Value.Value
}

// Bool reads true or false in any case. It gives byDefault if the key is absent or its value is refused.
func (r *Reader) Bool(e Entry, byDefault bool) bool {
	if e.Key == nil {
		return byDefault
	}
	switch text := r.Text(e); {
	case strings.EqualFold(text, "true"):
		return true
	case strings.EqualFold(text, "false"):
		return false
	case e.Value.Kind == yaml.ScalarNode:
		r.Problemf(e.Key, "%s %q is not known; use true or false", e.Name, text)
	}
	return byDefault
}

// An Object is a mapping with fixed keys. An absent key gives the zero Entry.
type Object map[string]Entry

// Object picks the given keys from entries, and reports any other. Messages call the mapping "this kind".
func (r *Reader) Object(entries []Entry, kind string, keys ...string) Object {
	o := Object{}
	for _, e := range entries {
		if slices.Contains(keys, e.Name) {
			o[e.Name] = e
		} else {
			r.Problemf(e.Key, "unknown key %q in this %s; %s", e.Name, kind, diag.Hint(e.Name, keys))
		}
	}
	return o
}
