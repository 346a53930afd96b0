package idemvet

// This file goes through the instructions of one function, and collects its effects.

import (
	"cmp"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// These bound a summary, since the number of paths through a program can be exponential. Effects beyond them are missed.
const (
	maxEffects  = 1000
	maxVariants = 20 // It counts the effects that are at one place, and differ in their arguments.
)

func (e *evaluator) summarize() *summary {
	s := &summary{Name: nameOf(e.fn), Results: e.results()}
	seen, variants := map[string]bool{}, map[string]int{}
	for _, block := range e.fn.Blocks {
		for _, instruction := range block.Instrs {
			for _, found := range e.effectsOf(instruction, s.Results) {
				if !e.judge(found, instruction.Pos()) || len(s.Effects) == maxEffects {
					continue
				}
				place := found.place(e.pass.Pkg.Path())
				if id := place + found.variant(); !seen[id] && variants[place] < maxVariants {
					seen[id], s.Effects = true, append(s.Effects, found)
					variants[place]++
				}
			}
		}
	}
	return s
}

// results leaves out the placeholders that are returned beside a new error.
func (e *evaluator) results() []*value {
	results := slices.Repeat([]*value{zero}, e.fn.Signature.Results().Len())
	for _, block := range e.fn.Blocks {
		if exit, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return); ok && !returnsFailure(block) {
			for i, result := range exit.Results {
				results[i] = either(results[i], e.valueOf(result), 0)
			}
		}
	}
	return results
}

// effectsOf returns the effects of an instruction, with that instruction on their paths.
func (e *evaluator) effectsOf(instruction ssa.Instruction, results []*value) []effect {
	effects := e.changesBy(instruction)
	if call, ok := instruction.(ssa.CallInstruction); ok {
		effects = slices.Concat(effects, e.outcomeOf(call).effects)
	}
	if len(effects) == 0 || e.isIgnored(instruction.Pos()) {
		return nil
	}
	var kept []effect
	for _, found := range effects {
		if e.isHarmless(found, instruction, results) {
			continue
		}
		found = found.within(effect{Path: e.pathTo(instruction, found)})
		if found.Handler == "" && !found.InLoop {
			found.InLoop = e.repeatsKey(found, instruction.Block())
		}
		kept = append(kept, found)
	}
	return kept
}

// isHarmless reports whether the function that has an effect shows it to be no mistake, whoever calls it.
func (e *evaluator) isHarmless(found effect, instruction ssa.Instruction, results []*value) bool {
	switch found.Action {
	case actionChange:
		return isReturned(found.Args[0], results)
	case actionExec, actionQuery, actionCall, actionInvoke:
		return found.Scope == scopeUndecided && !e.inTransaction[instruction.Block()]
	}
	return false
}

// pathTo returns the site of an instruction, or nothing if it would only clutter the path to an effect.
func (e *evaluator) pathTo(instruction ssa.Instruction, found effect) []site {
	position := e.pass.Fset.Position(instruction.Pos())
	if !position.IsValid() || isWrapper(e.fn) || strings.HasSuffix(position.Filename, ".idem.go") {
		return nil
	}
	at := site{
		Function: displayName(e.fn), Package: e.pass.Pkg.Path(),
		File: filepath.Base(position.Filename), Line: position.Line, Column: position.Column, pos: instruction.Pos(),
	}
	if len(found.Path) > 0 && found.Path[0].Function == at.Function && found.Path[0].Package == at.Package {
		return nil // The effect is in a literal inside this function.
	}
	return []site{at}
}

// displayName returns the name of the declared function that fn is or is inside, as in Ledger.Transfer.
func displayName(fn *ssa.Function) string {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	if receiver := fn.Signature.Recv(); receiver != nil && declarationOf(receiver.Type()) != nil {
		return declarationOf(receiver.Type()).Name() + "." + fn.Name()
	}
	return fn.Name()
}

// reachableInTransaction leaves out the blocks that run only if the function has found that there is no transaction.
func reachableInTransaction(fn *ssa.Function) map[*ssa.BasicBlock]bool {
	return reachable(fn.Blocks[0], func(from *ssa.BasicBlock) []*ssa.BasicBlock {
		if tested, _, ifNotNil := nilTest(from); tested != nil && isTransaction(tested.Type()) {
			return []*ssa.BasicBlock{ifNotNil}
		}
		if ok, isExtract := conditionOf(from).(*ssa.Extract); isExtract && ok.Index == 1 && isTransaction(ok.Tuple.Type().(*types.Tuple).At(0).Type()) {
			return from.Succs[:1]
		}
		return from.Succs
	})
}

// reachable returns start, and the blocks that next leads to from there.
func reachable(start *ssa.BasicBlock, next func(*ssa.BasicBlock) []*ssa.BasicBlock) map[*ssa.BasicBlock]bool {
	reached := map[*ssa.BasicBlock]bool{start: true}
	for queue := []*ssa.BasicBlock{start}; len(queue) > 0; queue = queue[1:] {
		for _, block := range next(queue[0]) {
			if !reached[block] {
				reached[block], queue = true, append(queue, block)
			}
		}
	}
	return reached
}

// conditionOf returns the condition with which a block ends, or nil.
func conditionOf(block *ssa.BasicBlock) ssa.Value {
	if branch, ok := block.Instrs[len(block.Instrs)-1].(*ssa.If); ok {
		return branch.Cond
	}
	return nil
}

// nilTest returns the value that a block compares with nil at its end, if any, and where it goes on.
func nilTest(block *ssa.BasicBlock) (tested ssa.Value, ifNil, ifNotNil *ssa.BasicBlock) {
	comparison, ok := conditionOf(block).(*ssa.BinOp)
	if !ok {
		return nil, nil, nil
	}
	if with, ok := comparison.Y.(*ssa.Const); !ok || !with.IsNil() {
		return nil, nil, nil
	}
	if comparison.Op == token.EQL {
		return comparison.X, block.Succs[0], block.Succs[1]
	}
	return comparison.X, block.Succs[1], block.Succs[0]
}

func (e *evaluator) outcomeOf(call ssa.CallInstruction) outcome {
	if _, begun := e.calls[call]; !begun {
		e.calls[call] = outcome{} // A call whose arguments depend on its own result finds this.
		e.calls[call] = e.follow(call.Common(), e.depthOf(call))
	}
	return e.calls[call]
}

func (e *evaluator) follow(call *ssa.CallCommon, loopDepth int) outcome {
	if _, isBuiltin := call.Value.(*ssa.Builtin); isBuiltin {
		return outcome{}
	}
	f, args := e.newFollower(loopDepth), e.valuesOf(call.Args)
	var result outcome
	switch fn := call.StaticCallee(); {
	case call.IsInvoke():
		args = append([]*value{e.valueOf(call.Value)}, args...)
		result = f.callDeclared(calleeOf(call.Method), e.withBatch(call, args))
		result.effects = append(result.effects, f.keysUsedByClient(call, args)...)
	case fn != nil && fn.Object() != nil && !isWrapper(fn):
		c := calleeOf(fn.Object().(*types.Func))
		result = f.callDeclared(c, e.withBatch(call, e.withTypeArguments(fn, call, args)))
		if !result.understood {
			result.effects = e.callbacks(f, call)
		}
	default:
		result = f.callValue(e.valueOf(call.Value), args)
		if len(call.Args) == 1 && isLoopBody(literalOf(call.Args[0])) {
			result.effects = append(result.effects, e.callbacks(f, call)...)
		}
	}
	if !result.understood {
		result.results = e.guessResults(call, loopDepth)
	}
	return result
}

func literalOf(v ssa.Value) *ssa.Function {
	if closure, ok := v.(*ssa.MakeClosure); ok {
		v = closure.Fn
	}
	fn, _ := v.(*ssa.Function)
	return fn
}

// withTypeArguments marks the arguments of a generic function with their types, so that calls of their methods can be followed.
func (e *evaluator) withTypeArguments(fn *ssa.Function, call *ssa.CallCommon, args []*value) []*value {
	params := fn.Object().(*types.Func).Origin().Signature().Params()
	for i := range params.Len() {
		at := len(args) - params.Len() + i
		if generic, ok := params.At(i).Type().(*types.TypeParam); ok && !types.IsInterface(call.Args[at].Type()) &&
			generic.Underlying().(*types.Interface).NumMethods() > 0 {
			args[at] = e.inInterface(call.Args[at].Type(), args[at])
		}
	}
	return args
}

// withBatch replaces a pgx batch by the statements that this function queues in it.
func (e *evaluator) withBatch(call *ssa.CallCommon, args []*value) []*value {
	if len(call.Args) == 0 {
		return args
	}
	batch := call.Args[len(call.Args)-1]
	if path := packageOf(batch.Type()); !isDatabasePackage(path) || !isNamed(batch.Type(), path, "Batch") || batch.Referrers() == nil {
		return args
	}
	var statements []string
	for _, user := range *batch.Referrers() {
		if queue, ok := user.(*ssa.Call); ok && queue.Call.StaticCallee() != nil && queue.Call.StaticCallee().Name() == "Queue" && len(queue.Call.Args) > 1 {
			text, _ := e.valueOf(queue.Call.Args[1]).leadingText()
			statements = append(statements, text)
		}
	}
	if len(statements) > 0 {
		args[len(args)-1] = constantOf(strings.Join(statements, "\n;"))
	}
	return args
}

// callbacks returns the effects of the functions that are passed to a function that has no summary,
// such as pgx.BeginFunc. It takes them to be called, with any context or database that was passed along.
func (e *evaluator) callbacks(f *follower, call *ssa.CallCommon) []effect {
	var effects []effect
	for _, arg := range call.Args {
		signature, ok := arg.Type().Underlying().(*types.Signature)
		if !ok {
			continue
		}
		var args []*value
		for param := range signature.Params().Variables() {
			args = append(args, e.passedAlong(call, param.Type(), f.loopDepth))
		}
		effects = append(effects, f.callValue(e.valueOf(arg), args).effects...)
	}
	return effects
}

// guessResults takes a context that an unknown function returns to be derived from the one that it was given.
func (e *evaluator) guessResults(call *ssa.CallCommon, loopDepth int) []*value {
	var results []*value
	for result := range call.Signature().Results().Variables() {
		guess := unknownAt(loopDepth)
		if isContext(result.Type()) {
			guess = e.passedAlong(call, result.Type(), loopDepth)
		}
		results = append(results, guess)
	}
	return results
}

// passedAlong returns the argument of a call from which a context or a transaction would be derived.
func (e *evaluator) passedAlong(call *ssa.CallCommon, derived types.Type, loopDepth int) *value {
	var source *value
	for _, arg := range call.Args {
		given := e.valueOf(arg)
		if isContext(derived) && isContext(arg.Type()) || isHandle(derived) && (given.Kind == kindPool || given.Kind == kindStoreDB) {
			source = either(cmp.Or(source, zero), given, loopDepth)
		}
	}
	return cmp.Or(source, unknownAt(loopDepth))
}
