package jsonshape

import (
	"go/token"
	"go/types"
)

// A place is where a Checker meets a type. It decides what advice the user can follow.
type place struct {
	path     string    // from the parameter, as in req.Items[].Done
	name     string    // for an allow directive, as in Item.Done
	pos      token.Pos // where a loss is reported
	declared token.Pos // of the innermost field, in whatever package

	inField   bool       // false for a parameter or a result, which cannot be given a tag
	foreign   types.Type // the type of another module that the field is in, if any, which the user cannot edit
	inDecoder bool       // an enclosing type has its own UnmarshalJSON
}

func (p place) elem() place {
	p.path += "[]"
	return p
}

// field returns the place of a field of owner, which is the type at p.
func (c *Checker) field(p place, owner types.Type, f *types.Var) place {
	p.path, p.name = p.path+"."+f.Name(), c.nameOf(owner, p)+"."+f.Name()
	p.declared, p.inField = f.Pos(), true
	if f.Pkg() == c.Package {
		p.pos = f.Pos()
	}
	if c.Source.Editable(f.Pkg()) {
		p.foreign = nil
	} else if p.foreign == nil {
		p.foreign = owner
	}
	return p
}

// nameOf returns the name by which a directive refers to t. A type without one goes by its place.
func (c *Checker) nameOf(t types.Type, at place) string {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok {
		return at.name
	}
	obj := named.Obj()
	if obj.Pkg() == nil || obj.Pkg() == c.Package {
		return obj.Name()
	}
	return obj.Pkg().Name() + "." + obj.Name()
}

// advise returns advice to change the declaration at p, unless that is in another module.
func (p place) advise(change string) string {
	if p.foreign != nil {
		return "use a type of your own in place of " + typeString(p.foreign)
	}
	return change
}

func (p place) adviseAnotherType() string {
	if !p.inField {
		return "use another type"
	}
	return p.advise(`use another type, or leave the field out with json:"-"`)
}

// adviseOnType returns advice to change t itself, unless that is in another module.
func (c *Checker) adviseOnType(t types.Type, at place, change string) string {
	named, ok := types.Unalias(t).(*types.Named)
	switch {
	case !ok:
		return at.advise("declare it as a named type; then " + change)
	case c.Source.Editable(named.Obj().Pkg()):
		return change
	}
	return at.adviseAnotherType()
}
