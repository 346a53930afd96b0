package jsonshape

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// A Loss is a place in a type where a value would not come back from JSON as it went in.
type Loss struct {
	Path    string    // such as req.Items[].Done
	Pos     token.Pos // of the innermost field or parameter
	Reason  string    // what is wrong; how to mend it
	Invalid bool      // the type did not compile, and the compiler has the reason
}

// A Checker finds losses. It visits each named type once, however many methods use it.
type Checker struct {
	seen   typeutil.Map
	losses []Loss
	depth  int
}

// A generic type that instantiates itself with ever larger arguments has no end.
const maxDepth = 1000

// Check returns the losses in t, which path names and which is declared at pos.
func (c *Checker) Check(t types.Type, path string, pos token.Pos) []Loss {
	c.losses = nil
	c.visit(t, place{path, pos})
	return c.losses
}

type place struct {
	path string
	pos  token.Pos
}

func (p place) elem() place { return place{p.path + "[]", p.pos} }

func (p place) field(f *types.Var) place { return place{p.path + "." + f.Name(), f.Pos()} }

func (c *Checker) lose(at place, format string, args ...any) {
	for i, arg := range args {
		if t, ok := arg.(types.Type); ok {
			args[i] = types.TypeString(t, (*types.Package).Name)
		}
	}
	c.losses = append(c.losses, Loss{Path: at.path, Pos: at.pos, Reason: fmt.Sprintf(format, args...)})
}

func (c *Checker) visit(t types.Type, at place) {
	if c.depth++; c.depth > maxDepth {
		c.losses = append(c.losses, Loss{Path: "a type", Pos: at.pos, Invalid: true})
	}
	defer func() { c.depth-- }()
	if c.depth > maxDepth || c.codesItself(t, at) {
		return
	}
	const remedy = `use another type, or leave the field out with json:"-"`
	switch u := t.Underlying().(type) {
	case *types.Basic:
		if u.Kind() == types.Invalid {
			c.losses = append(c.losses, Loss{Path: at.path, Pos: at.pos, Invalid: true})
		} else if u.Info()&types.IsComplex != 0 || u.Kind() == types.UnsafePointer {
			c.lose(at, "JSON cannot carry %s; %s", t, remedy)
		}
	case *types.Chan:
		c.lose(at, "JSON cannot carry a channel; %s", remedy)
	case *types.Signature:
		c.lose(at, "JSON cannot carry a function; %s", remedy)
	case *types.Interface:
		if !u.Empty() {
			c.lose(at, "JSON cannot be decoded into %s, an interface with methods; %s", t, remedy)
		}
	default:
		if _, named := types.Unalias(t).(*types.Named); !named || c.seen.Set(t, true) == nil {
			c.visitParts(t, at)
		}
	}
}

func (c *Checker) visitParts(t types.Type, at place) {
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		c.visit(u.Elem(), at)
	case *types.Slice:
		c.visit(u.Elem(), at.elem())
	case *types.Array:
		c.visit(u.Elem(), at.elem())
	case *types.Map:
		c.visitMap(u, at)
	case *types.Struct:
		c.visitStruct(t, u, at)
	}
}

// codesItself reports whether t has a marshaler, so that its structure does not matter.
func (c *Checker) codesItself(t types.Type, at place) bool {
	fromJSON, fromText := findMethod(t, "UnmarshalJSON").found(), findMethod(t, "UnmarshalText").found()
	name := "JSON"
	switch CodingOf(t) {
	case Plain:
		if fromText && !fromJSON && !HasInfo(t, types.IsString) {
			c.lose(at, "%s has UnmarshalText but no MarshalText, so it cannot read what is written for it; add MarshalText", t)
			return true
		}
		return false
	case Text:
		name = "Text"
	case JSON:
	}
	if !fromJSON && !fromText {
		c.lose(at, "%s has Marshal%s but no Unmarshal%[2]s, so it would not be read back as it was; add Unmarshal%[2]s", t, name)
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		if index := findMethod(t, "Marshal"+name).index; len(index) > 1 {
			embedded := s.Field(index[0])
			for _, m := range Members(s) {
				if m.Field != embedded && !slices.Contains(m.via, embedded) {
					c.lose(at.field(m.Field), "it would be lost, because %s gets Marshal%s from the embedded %s; give that field a name", t, name, embedded.Name())
				}
			}
		}
	}
	return true
}

func (c *Checker) visitMap(m *types.Map, at place) {
	key := m.Key()
	toText := findMethod(key, "MarshalText")
	asText := toText.found() && !toText.needsPointer && findMethod(key, "UnmarshalText").found()
	switch {
	case key.Underlying() == types.Typ[types.Invalid]:
		c.visit(key, at)
	case !asText && !HasInfo(key, types.IsString) && (toText.found() || !HasInfo(key, types.IsInteger)):
		c.lose(at, "JSON cannot carry a map with keys of type %s; use strings, integers, or a type with MarshalText and UnmarshalText", key)
	}
	if needsAddress(m.Elem(), 0) {
		c.lose(at.elem(), "a marshaler in %s has a pointer receiver, which is not called for a map's values; store pointers in the map", m.Elem())
	}
	c.visit(m.Elem(), at.elem())
}

// needsAddress reports whether t is encoded properly only where it is addressable.
func needsAddress(t types.Type, depth int) bool {
	for _, name := range []string{"MarshalJSON", "MarshalText"} {
		if m := findMethod(t, name); m.found() {
			return m.needsPointer
		}
	}
	switch u := t.Underlying().(type) {
	case *types.Array:
		return depth < maxDepth && needsAddress(u.Elem(), depth+1)
	case *types.Struct:
		return depth < maxDepth && slices.ContainsFunc(Members(u), func(m Member) bool {
			return !slices.ContainsFunc(m.via, isPointer) && needsAddress(m.Field.Type(), depth+1)
		})
	}
	return false
}

func (c *Checker) visitStruct(t types.Type, s *types.Struct, at place) {
	all := candidates(s, nil, []*types.Struct{s})
	if len(all) == 0 && hidesData(s) {
		c.lose(at, "%s has only unexported fields, which JSON would lose; export them, or add MarshalJSON and UnmarshalJSON", t)
	}
	for i := range s.NumFields() {
		field := s.Field(i)
		inner := embeddedStruct(field)
		if len(all) == 0 || inner == nil || !field.Exported() || jsonTag(s, i) != "" {
			continue
		}
		if len(Members(inner)) == 0 && hidesData(inner) {
			c.lose(at.field(field), `it is embedded and has only unexported fields, which JSON would lose; give it a name and a marshaler, or leave it out with json:"-"`)
		}
	}
	kept, lost := resolve(all)
	for _, pair := range lost {
		// Go itself hides a deeper field of the same name, so that is taken as meant.
		if loser, rival := pair[0], pair[1]; loser.Field.Name() != rival.Field.Name() || loser.depth == rival.depth {
			c.lose(at.field(loser.Field), "it has the JSON name %q, as another field has, and would be lost; give it another in a json tag", loser.Name)
		}
	}
	for _, m := range kept {
		for _, field := range append(slices.Clip(m.via), m.Field) {
			if isPointer(field) && !field.Exported() {
				c.lose(at.field(field), "JSON cannot be decoded into an embedded pointer to an unexported struct; embed the struct itself")
			}
		}
		if value, ok := m.Tag.Lookup("idem"); ok && value != "-" {
			c.lose(at.field(m.Field), `the tag idem:%q has no meaning; write idem:"-" to leave the field out of the fingerprint`, value)
		}
		c.visit(m.Field.Type(), at.field(m.Field))
	}
}

// hidesData reports whether s has a field that is left out without the user having said so.
func hidesData(s *types.Struct) bool {
	for i := range s.NumFields() {
		inner, isStruct := s.Field(i).Type().Underlying().(*types.Struct)
		if s.Field(i).Name() != "_" && jsonTag(s, i) != "-" && (!isStruct || hidesData(inner)) {
			return true
		}
	}
	return false
}

func jsonTag(s *types.Struct, field int) string {
	return reflect.StructTag(s.Tag(field)).Get("json")
}

func isPointer(field *types.Var) bool {
	_, ok := field.Type().Underlying().(*types.Pointer)
	return ok
}

// HasInfo reports whether t is a basic type with any of the properties in info.
func HasInfo(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}
