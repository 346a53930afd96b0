package yamlspec

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/jsonshape"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/yamldoc"
)

const (
	maxTypeDepth   = 32  // of list<list<...>>
	maxSuggestions = 100 // after this many problems, unknown types get no "did you mean", which is slow in a huge spec
)

var (
	invalid types.Type = types.Typ[types.Invalid]

	builtins = func() map[string]types.Type {
		timePkg := types.NewPackage("time", "time")
		all := map[string]types.Type{
			"bytes":    types.NewSlice(types.Universe.Lookup("byte").Type()),
			"time":     newNamed(timePkg, "Time", types.NewStruct(nil, nil)),
			"duration": newNamed(timePkg, "Duration", types.Typ[types.Int64]),
		}
		for name := range strings.FieldsSeq("string bool byte rune int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 float32 float64") {
			all[name] = types.Universe.Lookup(name).Type()
		}
		return all
	}()
)

func newNamed(pkg *types.Package, name string, underlying types.Type) *types.Named {
	return types.NewNamed(types.NewTypeName(token.NoPos, pkg, name, nil), underlying, nil)
}

// declaration returns the declaration of t, if the spec has it.
func (r *reader) declaration(t types.Type) *model.Type {
	if named, ok := t.(*types.Named); ok && named.Obj().Pkg() == r.pkg {
		return r.declared[named.Obj().Name()]
	}
	return nil
}

// types reads the declared types in two passes, so that they can refer to each other in any order.
func (r *reader) types(n *yaml.Node) []*model.Type {
	r.typeNames = slices.Sorted(maps.Keys(builtins))
	var all []*model.Type
	fields := map[*model.Type]*yaml.Node{}
	for _, e := range r.Entries(n, "types") {
		o := r.object(e.Value, "type")
		t := &model.Type{Decl: r.decl(e, o["doc"])}
		t.Named = newNamed(r.pkg, t.Name, nil)
		if enum, ok := o["enum"]; ok {
			r.enum(t, enum)
			if both, ok := o["fields"]; ok {
				r.Problemf(both.Key, "%s has both fields and enum; remove one", e.Name)
			}
		} else {
			fields[t] = o["fields"].Value
		}
		if builtins[e.Name] != nil {
			r.Problemf(e.Key, "%s is a built-in type; rename this one", e.Name)
		}
		r.declared[t.Name] = cmp.Or(r.declared[t.Name], t)
		r.declared[e.Name], r.typeNames, all = t, append(r.typeNames, e.Name), append(all, t)
	}
	for _, t := range all {
		if n, ok := fields[t]; ok {
			r.fields(t, n)
		}
	}
	r.refuseEndless(all)
	return all
}

func (r *reader) enum(t *model.Type, e yamldoc.Entry) {
	t.Named.SetUnderlying(types.Typ[types.String])
	if e.Value.Kind != yaml.SequenceNode || len(e.Value.Content) == 0 {
		r.Problemf(e.Key, "enum is not a list of values; write enum: [FIRST, SECOND]")
		return
	}
	for _, item := range e.Value.Content {
		text := yamldoc.Unalias(item).Value // Even null is taken as text here.
		if model.Camel(text) == "" {
			r.Problemf(item, "this value of %s is not text with a letter or digit to name its constant by; replace it", t.Name)
			continue
		}
		t.Values = append(t.Values, model.EnumValue{Decl: model.Decl{Name: t.Name + model.Camel(text), Pos: r.Pos(item)}, Text: text})
	}
}

func (r *reader) fields(t *model.Type, n *yaml.Node) {
	var (
		vars  []*types.Var
		tags  []string
		taken = map[string]yamldoc.Entry{}
	)
	for _, e := range r.Entries(n, "fields") {
		o := yamldoc.Object{"type": e}
		if e.Value.Kind == yaml.MappingNode {
			o = r.object(e.Value, "field")
		}
		decl, fieldType := r.decl(e, o["doc"]), invalid
		if yamldoc.IsNull(o["type"].Value) {
			r.Problemf(e.Key, "field %q has no type; write one, such as string", e.Name)
		} else {
			fieldType = r.typeOf(o["type"])
		}
		if first, ok := taken[decl.Name]; ok {
			r.Problemf(e.Key, "%q and %q at %s are both %s in Go; rename one of them", e.Name, first.Name, r.Problems.Where(r.Pos(first.Key)), decl.Name)
			continue
		}
		if !jsonshape.ValidName(e.Name) {
			r.Problemf(e.Key, "encoding/json cannot name a field %q; leave out quotes, commas, symbols and combining marks", e.Name)
		}
		taken[decl.Name], t.Fields = e, append(t.Fields, decl)
		vars, tags = append(vars, types.NewField(token.NoPos, r.pkg, decl.Name, fieldType, false)), append(tags, r.tag(e.Name, fieldType, o))
	}
	t.Named.SetUnderlying(types.NewStruct(vars, tags))
}

// tag returns the struct tag of a field. An unset enum is left out of JSON, since its marshaler refuses the empty string.
func (r *reader) tag(name string, t types.Type, field yamldoc.Object) string {
	_, optional := t.(*types.Pointer)
	if declared := r.declaration(t); optional || declared != nil && declared.Values != nil {
		name += ",omitzero"
	}
	tag := `json:"` + name + `"`
	if !r.Bool(field["fingerprint"], true) {
		tag += ` idem:"-"`
	}
	return tag
}

// typeOf reads a type such as list<optional<Item>>.
func (r *reader) typeOf(e yamldoc.Entry) types.Type {
	if e.Value.Kind != yaml.ScalarNode {
		r.Problemf(e.Value, "this is not a type; write a name such as string or list<string>, and declare structs under types")
		return invalid
	}
	t, err := r.parseType(e.Value.Value, 0)
	if err != nil {
		r.Problemf(e.Value, "%v", err)
		return invalid
	}
	return t
}

// parseType reads text, which is inside depth containers.
func (r *reader) parseType(text string, depth int) (types.Type, error) {
	text = strings.TrimSpace(text)
	if t := builtins[text]; t != nil {
		return t, nil
	}
	if t := r.declared[text]; t != nil {
		return t.Named, nil
	}
	container, rest, _ := strings.Cut(text, "<")
	inner, closed := strings.CutSuffix(rest, ">")
	container = strings.TrimSpace(container)
	switch isContainer := container == "list" || container == "map" || container == "optional"; {
	case specSpelling(text) != text:
		return nil, errors.New(goSpellingProblem(text))
	case isContainer && (!closed || strings.Contains(inner, ",")) || !isContainer && closed:
		return nil, fmt.Errorf("%.80q is not a type; write list<T>, optional<T>, or map<T>, whose keys are strings", text)
	case !isContainer && r.Problems.Len() > maxSuggestions:
		return nil, fmt.Errorf("unknown type %.80q; declare it under types", text)
	case !isContainer:
		if nearest := diag.Nearest(text, r.typeNames); nearest != "" {
			return nil, fmt.Errorf("unknown type %.80q; did you mean %q?", text, nearest)
		}
		return nil, fmt.Errorf("unknown type %.80q; declare it under types, or use a built-in one such as string, int64 or time", text)
	case depth == maxTypeDepth:
		return nil, fmt.Errorf("the type is nested more than %d deep; declare a type for a part of it", maxTypeDepth)
	}
	elem, err := r.parseType(inner, depth+1)
	if err != nil {
		return nil, err
	}
	switch _, optional := elem.(*types.Pointer); {
	case container == "list":
		return types.NewSlice(elem), nil
	case container == "map":
		return types.NewMap(types.Typ[types.String], elem), nil
	case optional:
		return nil, fmt.Errorf("JSON has one null, so optional cannot be nested; write %s", inner)
	}
	return types.NewPointer(elem), nil
}

// refuseEndless reports structs that contain themselves by value.
func (r *reader) refuseEndless(all []*model.Type) {
	const open, done = 1, 2
	state := map[*model.Type]int{}
	var visit func(t *model.Type)
	visit = func(t *model.Type) {
		s, ok := t.Named.Underlying().(*types.Struct)
		if !ok || state[t] == done {
			return
		}
		state[t] = open
		for i, decl := range t.Fields {
			if inner := r.declaration(s.Field(i).Type()); state[inner] == open {
				r.Problems.Addf(decl.Pos, "through this field, %s contains itself; write optional<%[1]s>", inner.Name)
			} else if inner != nil {
				visit(inner)
			}
		}
		state[t] = done
	}
	for _, t := range all {
		visit(t)
	}
}
