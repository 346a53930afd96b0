package model

import (
	"errors"
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/jsonshape"
)

// errInvalidType means that the search for a key met a type that has been reported already.
var errInvalidType = errors.New("invalid type")

func isInvalid(t types.Type) bool { return t.Underlying() == types.Typ[types.Invalid] }

// isBody reports whether params are one struct, which then is the request.
// An opaque struct such as time.Time is a value like any other.
func isBody(params []Value) bool {
	if len(params) != 1 {
		return false
	}
	t, _ := pointee(params[0].Type)
	s, ok := t.Underlying().(*types.Struct)
	return ok && (jsonshape.CodingOf(t) == jsonshape.Plain || len(jsonshape.Members(s)) > 0)
}

func pointee(t types.Type) (elem types.Type, isPointer bool) {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return p.Elem(), true
	}
	return t, false
}

// findKey follows path, the value of a key option, from the request of m. In a spec the path has JSON names.
// In Go it has the name of an argument and then Go fields; the argument may be left out if it is the whole request.
func findKey(file *File, m *Method, path string) (*Key, error) {
	key := &Key{}
	key.step("", m.Request.Type)
	names := strings.Split(path, ".")
	param := slices.IndexFunc(m.Params, func(p Value) bool { return p.Name == names[0] && p.Name != "" })
	switch {
	case slices.ContainsFunc(m.Params, func(p Value) bool { return isInvalid(p.Type) }):
		return nil, errInvalidType
	case file.FromSpec && m.Request.Whole:
		return key, key.followMembers(path)
	case m.Request.Whole && param == 0:
		names = names[1:]
	case param >= 0:
		names[0] = m.Request.Type.(*types.Struct).Field(param).Name()
	case len(m.Params) == 0:
		return nil, errors.New("the method takes nothing that could be a key; remove the option")
	case !m.Request.Whole || len(names) > 1 && !hasField(key.Type, file.Package, names[0]):
		var params []string
		for _, p := range m.Params {
			if p.Name != "" {
				params = append(params, p.Name)
			}
		}
		return nil, fmt.Errorf("there is no argument %q; %s", names[0], diag.Hint(names[0], params))
	}
	for _, name := range names {
		if err := key.followField(file.Package, name); err != nil {
			return nil, err
		}
	}
	return key, key.checkType()
}

func hasField(t types.Type, pkg *types.Package, name string) bool {
	obj, _, _ := types.LookupFieldOrMethod(t, true, pkg, name)
	_, ok := obj.(*types.Var)
	return ok
}

// step extends the path by a field of type t.
func (k *Key) step(field string, t types.Type) {
	if field != "" {
		for _, member := range k.members() {
			if member.Field.Name() == field {
				k.Members = append(k.Members, member.Name)
			}
		}
	}
	var isPointer bool
	k.Type, isPointer = pointee(t)
	k.Steps = append(k.Steps, KeyStep{field, isPointer})
}

func (k *Key) members() []jsonshape.Member {
	if s, ok := k.Type.Underlying().(*types.Struct); ok {
		return jsonshape.Members(s)
	}
	return nil
}

// followMembers follows wire names, as a spec writes them. These may hold dots themselves.
func (k *Key) followMembers(path string) error {
	var choices []string
	members := k.members()
	for _, member := range members {
		if member.Name == path {
			k.step(member.Field.Name(), member.Field.Type())
			return k.checkType()
		}
		choices = append(choices, member.Name)
	}
	for _, member := range members {
		if rest, ok := strings.CutPrefix(path, member.Name+"."); ok {
			k.step(member.Field.Name(), member.Field.Type())
			return k.followMembers(rest)
		}
	}
	return fmt.Errorf("there is no field %q; %s", path, diag.Hint(path, choices))
}

// followField extends the path by a Go field, and by the embedded fields that it is promoted through.
func (k *Key) followField(pkg *types.Package, name string) error {
	if !hasField(k.Type, pkg, name) {
		var choices []string
		for _, member := range k.members() {
			choices = append(choices, member.Field.Name())
		}
		return fmt.Errorf("there is no field %q; %s", name, diag.Hint(name, choices))
	}
	_, indexes, _ := types.LookupFieldOrMethod(k.Type, true, pkg, name)
	for depth, i := range indexes {
		s, ok := k.Type.Underlying().(*types.Struct)
		if !ok {
			return errors.New("it lies behind a pointer to a pointer; use another field")
		}
		field := s.Field(i)
		if reflect.StructTag(s.Tag(i)).Get("json") == "-" || !field.Exported() && depth == len(indexes)-1 {
			return fmt.Errorf("field %s is not sent to the server; use one that is", field.Name())
		}
		if field.Exported() || field.Pkg() == pkg {
			k.step(field.Name(), field.Type())
		} else {
			k.Type = field.Type() // Generated code cannot name another package's unexported embedded struct, but its fields are promoted.
		}
	}
	return nil
}

func (k *Key) checkType() error {
	if isInvalid(k.Type) {
		return errInvalidType
	}
	if !jsonshape.HasInfo(k.Type, types.IsString|types.IsInteger) {
		return fmt.Errorf("its type is %s; name a string or an integer", types.TypeString(k.Type, (*types.Package).Name))
	}
	return nil
}
