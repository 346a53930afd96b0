package idemvet

// This file works out what is in a variable that lives in memory: a struct, an array, or a variable that a
// literal captures. As a rule it is known only if all its assignments agree, since their order is not followed.

import (
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

func (e *evaluator) addressOfVariable(variable ssa.Value) *value {
	return pointerTo(e.contents([]ssa.Value{variable}, e.beforeAssignment(variable)))
}

func (e *evaluator) beforeAssignment(variable ssa.Value) *value {
	if free, ok := variable.(*ssa.FreeVar); ok {
		return e.captured(free)
	}
	return zero
}

// load returns what an instruction finds at an address.
func (e *evaluator) load(address ssa.Value, at ssa.Instruction) *value {
	_, isLocal := address.(*ssa.Alloc)
	_, isCaptured := address.(*ssa.FreeVar)
	inAnyOrder := e.valueOf(address).field(pointee)
	if !isLocal && !isCaptured || inAnyOrder.Kind != kindUnknown && inAnyOrder.Kind != kindKeyedContext ||
		!isContext(address.Type().Underlying().(*types.Pointer).Elem()) || e.usesOf([]ssa.Value{address}).handedOn {
		return inAnyOrder
	}
	// One variable holds many contexts in turn, so for a context the order does matter.
	known, depth := zero, e.depthOf(at)
	lookBack := func(block *ssa.BasicBlock, end int) []*ssa.BasicBlock {
		for _, earlier := range slices.Backward(block.Instrs[:end]) {
			if store, ok := earlier.(*ssa.Store); ok && store.Addr == address {
				known = either(known, e.valueOf(store.Val), depth)
				return nil
			}
		}
		if len(block.Preds) == 0 {
			known = either(known, e.beforeAssignment(address), depth)
		}
		return block.Preds
	}
	for _, before := range lookBack(at.Block(), slices.Index(at.Block().Instrs, at)) {
		reachable(before, func(block *ssa.BasicBlock) []*ssa.BasicBlock { return lookBack(block, len(block.Instrs)) })
	}
	return known
}

// uses is what a function does with the address of a variable or of a field.
type uses struct {
	assigned []ssa.Value
	elements []ssa.Value
	fields   map[string][]ssa.Value
	handedOn bool // It is set if other code is meant to assign to it.
	shared   bool // It is set if other code gets its address, as each method of a struct does.
	depth    int  // It is the depth of the innermost loop in which it may change.
}

// contents returns what is at an address, which the function may compute several times.
func (e *evaluator) contents(addresses []ssa.Value, initial *value) *value {
	u := e.usesOf(addresses)
	switch {
	case u.handedOn:
		return unknownAt(u.depth)
	case len(u.elements) > 0:
		return computed(e.valuesOf(u.elements)...)
	case u.shared && u.depth > e.depthOf(addresses[0]):
		return unknownAt(u.depth)
	}
	if _, isField := addresses[0].(*ssa.FieldAddr); !isField {
		e.values[addresses[0]] = pointerTo(unknownAt(u.depth)) // A variable that is derived from itself finds this.
	}
	whole := initial
	for _, assigned := range u.assigned {
		whole = either(whole, e.valueOf(assigned), u.depth)
	}
	var members []*value
	for _, name := range slices.Sorted(maps.Keys(u.fields)) {
		if field := e.contents(u.fields[name], whole.field(name)); field.Hash != whole.field(name).Hash {
			members = append(members, member(name, field))
		}
	}
	// Whoever has the address may fill in what this function leaves out.
	if u.shared && (whole.Kind == kindZero || u.depth > 0) {
		whole = unknownAt(u.depth)
	}
	return structOver(whole, members...)
}

func (e *evaluator) usesOf(addresses []ssa.Value) uses {
	u := uses{fields: map[string][]ssa.Value{}}
	for _, address := range addresses {
		for _, user := range *address.Referrers() {
			if u.note(address, user) {
				u.depth = max(u.depth, e.depthOf(user))
			}
		}
	}
	return u
}

// note adds one use of an address, and reports whether it may change what is there.
func (u *uses) note(address ssa.Value, user ssa.Instruction) bool {
	handedOn, shared := false, false
	switch user := user.(type) {
	case *ssa.Store:
		if user.Addr == address {
			u.assigned = append(u.assigned, user.Val)
			return true
		}
	case *ssa.FieldAddr:
		name := fieldOf(user.X.Type(), user.Field).Name()
		u.fields[name] = append(u.fields[name], user)
	case *ssa.IndexAddr:
		u.elements = append(u.elements, storedAt(user)...)
	case *ssa.Slice:
		shared = true
	case *ssa.MakeClosure:
		handedOn = assignsCaptured(user, address)
	case *ssa.MakeInterface:
		// An address in an empty interface is there to be filled in, as by Scan or Unmarshal.
		methods, ok := user.Type().Underlying().(*types.Interface)
		handedOn, shared = ok && methods.Empty(), true
	case ssa.CallInstruction:
		callee := user.Common().StaticCallee()
		handedOn, shared = !pointsToStruct(address.Type()), callee == nil || rolesByName[nameOf(callee)] == roleNone
	}
	u.handedOn, u.shared = u.handedOn || handedOn, u.shared || shared
	return handedOn || shared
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
	if isWrapper(closure.Fn.(*ssa.Function)) {
		return false
	}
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
