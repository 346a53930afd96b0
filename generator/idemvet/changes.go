package idemvet

// This file finds the writes through a parameter that a caller in the same process would see.

import (
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

func (e *evaluator) changesBy(instruction ssa.Instruction) []effect {
	if !isOwnCode(e.pass) {
		return nil
	}
	var targets []ssa.Value
	switch instruction := instruction.(type) {
	case *ssa.Store:
		if !e.tidiesInput(instruction) {
			targets = append(targets, instruction.Addr)
		}
	case *ssa.MapUpdate:
		targets = append(targets, instruction.Map)
	case *ssa.Call:
		targets = filledInBy(instruction.Common())
	}
	var effects []effect
	for _, target := range targets {
		if memory := e.valueOf(variableOf(target)); memory.fromCaller() {
			effects = append(effects, effect{Action: actionChange, Args: []*value{memory}})
		}
	}
	return effects
}

// filledInBy returns what a call of a builtin, or of a driver's Scan, writes to.
func filledInBy(call *ssa.CallCommon) []ssa.Value {
	if builtin, ok := call.Value.(*ssa.Builtin); ok && slices.Contains([]string{"clear", "copy", "delete"}, builtin.Name()) {
		return call.Args[:1]
	}
	isScan := call.IsInvoke() && call.Method.Name() == "Scan" || call.StaticCallee() != nil && call.StaticCallee().Name() == "Scan"
	if !isScan || len(call.Args) == 0 {
		return nil
	}
	variadic, ok := call.Args[len(call.Args)-1].(*ssa.Slice)
	if !ok || variadic.X.Referrers() == nil {
		return nil
	}
	var targets []ssa.Value
	for _, user := range *variadic.X.Referrers() {
		if slot, ok := user.(*ssa.IndexAddr); ok {
			for _, target := range storedAt(slot) {
				if address, ok := target.(*ssa.MakeInterface); ok {
					targets = append(targets, address.X)
				}
			}
		}
	}
	return targets
}

// tidiesInput reports whether a store fills in a default, passes a field through package strings, or sets
// a field that is never sent. Handlers do that for their own use, and expect no caller to see it.
func (e *evaluator) tidiesInput(store *ssa.Store) bool {
	field, ok := store.Addr.(*ssa.FieldAddr)
	if !ok {
		return false
	}
	if !fieldOf(field.X.Type(), field.Field).Exported() {
		return true
	}
	readsField := func(v ssa.Value) bool {
		load, ok := v.(*ssa.UnOp)
		if !ok || load.Op != token.MUL {
			return false
		}
		read, ok := load.X.(*ssa.FieldAddr)
		return ok && fieldOf(read.X.Type(), read.Field) == fieldOf(field.X.Type(), field.Field)
	}
	if _, isConstant := store.Val.(*ssa.Const); isConstant {
		return slices.ContainsFunc(store.Block().Preds, func(before *ssa.BasicBlock) bool {
			test, ok := conditionOf(before).(*ssa.BinOp)
			return ok && readsField(test.X)
		})
	}
	for tidied := store.Val; ; {
		call, ok := tidied.(*ssa.Call)
		if !ok || call.Call.StaticCallee() == nil || len(call.Call.Args) == 0 {
			return readsField(tidied)
		}
		switch name := nameOf(call.Call.StaticCallee()); {
		case name == "cmp.Or":
			return true
		case !strings.HasPrefix(name, "strings."):
			return false
		}
		tidied = call.Call.Args[0]
	}
}

// isReturned reports whether a function's results hold the memory that it changes, so that its caller does see the change.
func isReturned(memory *value, results []*value) bool {
	for ; ; memory = memory.Parts[0] {
		if slices.ContainsFunc(results, func(result *value) bool { return holds(result, memory) }) {
			return true
		}
		if memory == memory.origin() {
			return false
		}
	}
}

func holds(result, memory *value) bool {
	switch {
	case result.Hash == memory.Hash:
		return true
	case result.Kind == kindField && result.Text == pointee, slices.Contains([]valueKind{kindPointer, kindStruct, kindMember}, result.Kind):
		return slices.ContainsFunc(result.Parts, func(part *value) bool { return holds(part, memory) })
	}
	return false
}
