// Package jsonshape tells from a Go type what encoding/json will make of its values.
package jsonshape

import (
	"go/types"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A Coding says who writes the JSON of a type.
type Coding int

// The codings.
const (
	Plain Coding = iota // encoding/json, from the type's structure
	Text                // the type's MarshalText
	JSON                // the type's MarshalJSON
)

// CodingOf returns the coding of an addressable value of type t.
func CodingOf(t types.Type) Coding {
	switch {
	case findMethod(t, "MarshalJSON").found():
		return JSON
	case findMethod(t, "MarshalText").found():
		return Text
	}
	return Plain
}

// A method is a marshaler or an unmarshaler that a type has, perhaps through embedded fields.
type method struct {
	fn           *types.Func
	index        []int // the embedded fields that lead to it, and then the method itself
	needsPointer bool
}

func (m method) found() bool { return m.index != nil }

// findMethod looks for a marshaler or an unmarshaler of t or *t. Either has two parameters and results in all.
// A pointer has none here, because callers go on to its target, and an interface because its value is not known.
func findMethod(t types.Type, name string) method {
	switch t.Underlying().(type) {
	case *types.Pointer, *types.Interface:
		return method{}
	}
	obj, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
	fn, ok := obj.(*types.Func)
	if !ok || fn.Signature().Params().Len()+fn.Signature().Results().Len() != 2 {
		return method{}
	}
	onValue, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
	return method{fn, index, onValue == nil}
}

// A Member is a field of a struct, or of one that it embeds, as a member of a JSON object.
type Member struct {
	Name    string
	Field   *types.Var
	Tag     reflect.StructTag
	Options []string     // of the json tag
	depth   int          // of embedding
	tagged  bool         // its name comes from the tag
	via     []*types.Var // the embedded fields that lead to it
}

// Members lists the members that encoding/json writes for s.
func Members(s *types.Struct) []Member {
	kept, _ := resolve(candidates(s, nil, []*types.Struct{s}))
	return kept
}

// candidates lists the fields of s that could be members, with those of the structs that it embeds.
// The structs in enclosing are being listed already, and are skipped if they are embedded again.
func candidates(s *types.Struct, via []*types.Var, enclosing []*types.Struct) []Member {
	var all []Member
	for i := range s.NumFields() {
		field, tag := s.Field(i), reflect.StructTag(s.Tag(i))
		options := strings.Split(tag.Get("json"), ",")
		name, tagged := options[0], ValidName(options[0])
		inner := embeddedStruct(field)
		switch {
		case tag.Get("json") == "-", !field.Exported() && inner == nil:
		case inner != nil && !tagged:
			if !slices.Contains(enclosing, inner) {
				all = append(all, candidates(inner, append(slices.Clip(via), field), append(slices.Clip(enclosing), inner))...)
			}
		default:
			if !tagged {
				name = field.Name()
			}
			all = append(all, Member{name, field, tag, options[1:], len(via), tagged, via})
		}
	}
	return all
}

// embeddedStruct returns the struct that field embeds, by value or by pointer, or nil.
func embeddedStruct(field *types.Var) *types.Struct {
	if !field.Embedded() {
		return nil
	}
	t := field.Type().Underlying()
	if p, ok := t.(*types.Pointer); ok {
		t = p.Elem().Underlying()
	}
	s, _ := t.(*types.Struct)
	return s
}

// resolve applies the rule of encoding/json for fields that share a JSON name: the least deeply embedded wins,
// then the one whose name comes from a tag, and in a tie none does. Each field that loses is paired with the one that beat it.
func resolve(all []Member) (kept []Member, lost [][2]Member) {
	rank := func(m Member) int {
		if m.tagged {
			return 2 * m.depth
		}
		return 2*m.depth + 1
	}
	best, tied := map[string]int{}, map[string]bool{}
	for i, m := range all {
		if b, ok := best[m.Name]; !ok || rank(m) < rank(all[b]) {
			best[m.Name], tied[m.Name] = i, false
		} else if rank(m) == rank(all[b]) {
			tied[m.Name] = true
		}
	}
	for i, m := range all {
		if best[m.Name] != i {
			lost = append(lost, [2]Member{m, all[best[m.Name]]})
		} else if !tied[m.Name] {
			kept = append(kept, m)
		}
	}
	return kept, lost
}

// ValidName reports whether encoding/json takes name from a struct tag. It ignores any other.
func ValidName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}

// Is reports whether t is the named type pkgPath.name, or an alias of it.
func Is(t types.Type, pkgPath, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == pkgPath
}
