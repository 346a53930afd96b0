package idemvet

// This file works out what is in a variable that lives in memory: a struct, an array, or a variable that a
// literal captures. The order of its assignments is not followed, so it is known only if they all agree.

import (
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

func (e *evaluator) addressOfVariable(variable ssa.Value) *value {
	initial := zero
	if free, ok := variable.(*ssa.FreeVar); ok {
		initial = e.captured(free)
	}
	return pointerTo(e.contents([]ssa.Value{variable}, initial))
}

// uses is what a function does with the address of a variable or of a field.
type uses struct {
	assigned []ssa.Value
	elements []ssa.Value
	fields   map[string][]ssa.Value
	handedOn bool // It is set if other code may assign to it.
	depth    int  // It is the depth of the innermost loop in which it may change.
}

// contents returns what is at an address, which the function may compute several times.
func (e *evaluator) contents(addresses []ssa.Value, initial *value) *value {
	u := uses{fields: map[string][]ssa.Value{}}
	for _, address := range addresses {
		for _, user := range *address.Referrers() {
			e.noteUse(&u, address, user)
		}
	}
	if u.handedOn {
		return unknownAt(u.depth)
	}
	if len(u.elements) > 0 {
		return computed(e.valuesOf(u.elements)...)
	}
	// If the variable is assigned in a loop to something that is derived from it, it changes with that loop.
	if _, isField := addresses[0].(*ssa.FieldAddr); !isField {
		e.values[addresses[0]] = pointerTo(unknownAt(u.depth))
		if initial.Kind != kindZero && len(u.assigned) > 0 && isContext(u.assigned[0].Type()) {
			e.values[addresses[0]] = pointerTo(initial)
		}
	}
	whole := initial
	if len(u.assigned) > 0 {
		assigned := e.oneOf(addresses[0], u.assigned, pointerTo)
		if whole = either(initial, assigned, u.depth); whole.Kind == kindUnknown {
			whole = unknownAt(max(whole.Loop, u.depth))
		}
	}
	var members []*value
	for _, name := range slices.Sorted(maps.Keys(u.fields)) {
		if field := e.contents(u.fields[name], whole.field(name)); field.Hash != whole.field(name).Hash {
			members = append(members, member(name, field))
		}
	}
	return structOver(whole, members...)
}

func (e *evaluator) noteUse(u *uses, address ssa.Value, user ssa.Instruction) {
	changes := false
	switch user := user.(type) {
	case *ssa.Store:
		if changes = user.Addr == address; changes {
			u.assigned = append(u.assigned, user.Val)
		}
	case *ssa.FieldAddr:
		name := fieldOf(user.X.Type(), user.Field).Name()
		u.fields[name] = append(u.fields[name], user)
	case *ssa.IndexAddr:
		u.elements = append(u.elements, storedAt(user)...)
	case *ssa.MakeClosure:
		changes = assignsCaptured(user, address)
		u.handedOn = u.handedOn || changes
	case *ssa.MakeInterface:
		// An address in an empty interface is there to be filled in, as by Scan or Unmarshal.
		methods, ok := user.Type().Underlying().(*types.Interface)
		changes = ok && methods.Empty()
		u.handedOn = u.handedOn || changes
	case ssa.CallInstruction:
		// A struct is passed by address to each of its methods. What they assign to is noted by field.
		changes = !pointsToStruct(address.Type())
		u.handedOn = u.handedOn || changes
	}
	if changes {
		u.depth = max(u.depth, e.depthOf(user))
	}
}

func storedAt(address ssa.Value) []ssa.Value {
	var values []ssa.Value
	for _, user := range *address.Referrers() {
		if store, ok := user.(*ssa.Store); ok && store.Addr == address {
			values = append(values, store.Val)
		}
	}
	return values
}

func pointsToStruct(t types.Type) bool {
	pointer, ok := t.Underlying().(*types.Pointer)
	if ok {
		_, ok = pointer.Elem().Underlying().(*types.Struct)
	}
	return ok
}

// assignsCaptured reports whether a literal, or one inside it, assigns to a variable that it captures.
func assignsCaptured(closure *ssa.MakeClosure, variable ssa.Value) bool {
	inside := closure.Fn.(*ssa.Function).FreeVars[slices.Index(closure.Bindings, variable)]
	return slices.ContainsFunc(*inside.Referrers(), func(user ssa.Instruction) bool {
		switch user := user.(type) {
		case *ssa.Store:
			return user.Addr == inside
		case *ssa.MakeClosure:
			return assignsCaptured(user, inside)
		}
		return false
	})
}

// variableOf returns the pointer or the slice that an address is reached from, without loading anything on the way.
func variableOf(address ssa.Value) ssa.Value {
	switch address := address.(type) {
	case *ssa.FieldAddr:
		return variableOf(address.X)
	case *ssa.IndexAddr:
		if _, inArray := address.X.Type().Underlying().(*types.Pointer); inArray {
			return variableOf(address.X)
		}
		return address.X
	}
	return address
}
