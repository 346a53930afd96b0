package idemvet

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

// A program is the package under analysis, with all that is known of its dependencies.
type program struct {
	pass      *analysis.Pass
	ssa       *ssa.Package
	functions []*ssa.Function // These are the package's functions and literals, except those of tests.
	ignored   map[line]bool

	bodies     map[string]*ssa.Function // It has the functions that can be summarized here, by name.
	summaries  map[*ssa.Function]*summary
	imported   map[string]*summary
	types      map[string]types.Type // It has the types that this package puts into interfaces, by name.
	methodSets map[string]methodSet

	stores     map[*ssa.Global][]*ssa.Store
	reassigned map[*types.Var]bool // It has the fields that may change after their struct has been built.
	initial    *evaluator          // It evaluates the initial values of the package's variables.

	reported map[string]bool
}

func newProgram(pass *analysis.Pass) *program {
	// The buildssa analyzer would do this for every package, the standard library included.
	builder := ssa.NewProgram(pass.Fset, 0)
	for _, imported := range pass.Pkg.Imports() {
		builder.CreatePackage(imported, nil, nil, true)
	}
	p := &program{
		pass: pass, ssa: builder.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false),
		ignored: map[line]bool{}, reported: map[string]bool{},
		bodies: map[string]*ssa.Function{}, summaries: map[*ssa.Function]*summary{}, imported: map[string]*summary{},
		types: map[string]types.Type{}, methodSets: map[string]methodSet{},
		stores: map[*ssa.Global][]*ssa.Store{}, reassigned: map[*types.Var]bool{},
	}
	p.ssa.Build()
	p.importFacts()
	p.add(p.ssa.Func("init"))
	p.initial = p.newEvaluator(p.ssa.Func("init"))
	for _, file := range pass.Files {
		// Tests have fakes that implement services, and reuse keys on purpose.
		if p.inTest(file) {
			continue
		}
		p.readComments(file)
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Body != nil && decl.Name.Name != "_" {
				p.add(builder.FuncValue(pass.TypesInfo.Defs[decl.Name].(*types.Func)))
			}
		}
	}
	return p
}

func (p *program) inTest(at interface{ Pos() token.Pos }) bool {
	return strings.HasSuffix(p.pass.Fset.Position(at.Pos()).Filename, "_test.go")
}

// add lists a function and the literals in it, and notes what they assign to.
func (p *program) add(fn *ssa.Function) {
	if fn == nil || p.inTest(fn) {
		return
	}
	p.functions, p.bodies[nameOf(fn)] = append(p.functions, fn), fn
	for _, block := range fn.Blocks {
		for _, instruction := range block.Instrs {
			if store, ok := instruction.(*ssa.Store); ok {
				p.noteStore(store)
			}
		}
	}
	for _, literal := range fn.AnonFuncs {
		p.add(literal)
	}
}

func (p *program) noteStore(store *ssa.Store) {
	switch target := store.Addr.(type) {
	case *ssa.Global:
		p.stores[target] = append(p.stores[target], store)
	case *ssa.FieldAddr:
		if _, isLocal := variableOf(target).(*ssa.Alloc); !isLocal {
			p.reassigned[fieldOf(target.X.Type(), target.Field)] = true
		}
	}
}

// nameOf returns the name under which every package knows fn. The instances of a generic function share it.
func nameOf(fn *ssa.Function) string {
	fn = cmp.Or(fn.Origin(), fn)
	if object, ok := fn.Object().(*types.Func); ok && !isWrapper(fn) {
		return object.Origin().FullName()
	}
	return fn.String()
}

// isWrapper reports whether fn was made up for a method value or a method expression.
func isWrapper(fn *ssa.Function) bool {
	return fn.Synthetic != "" && fn.Object() != nil && fn.Origin() == nil && len(fn.Blocks) > 0
}

// summaryOf returns nil for a function that has not been read.
func (p *program) summaryOf(name string) *summary {
	if fn := p.bodies[name]; fn != nil {
		return p.summarize(fn)
	}
	return p.imported[name]
}

func (p *program) summarize(fn *ssa.Function) *summary {
	if p.summaries[fn] == nil {
		// A recursive call finds this empty summary. It could add no effect that the outer call lacks.
		p.summaries[fn] = &summary{Name: nameOf(fn)}
		p.summaries[fn] = p.newEvaluator(fn).summarize()
	}
	return p.summaries[fn]
}

// inInterface returns the value of an interface that holds v, which has the type t.
func (p *program) inInterface(t types.Type, v *value) *value {
	if v.Kind == kindPool || p.ssa.Prog.MethodSets.MethodSet(t).Len() == 0 {
		return v
	}
	name := types.TypeString(t, nil)
	p.types[name] = t
	return newValue(kindInterface, name, 0, v)
}

func (p *program) methodsOf(typeName string) methodSet {
	set, known := p.methodSets[typeName]
	if known || p.types[typeName] == nil {
		return set
	}
	set.Type = typeName
	for selection := range p.ssa.Prog.MethodSets.MethodSet(p.types[typeName]).Methods() {
		m, owner := method{Callee: calleeOf(selection.Obj().(*types.Func))}, selection.Recv()
		if !m.Callee.Followed {
			continue
		}
		for _, index := range selection.Index()[:len(selection.Index())-1] {
			field := fieldOf(owner, index)
			m.Embedded, owner = append(m.Embedded, field.Name()), field.Type()
		}
		m.OnPool = isPool(owner)
		set.Methods = append(set.Methods, m)
	}
	p.methodSets[typeName] = set
	return set
}

func (p *program) importFacts() {
	for _, fact := range p.pass.AllObjectFacts() {
		s := fact.Fact.(*summary)
		p.imported[s.Name] = s
	}
	for _, imported := range p.pass.Pkg.Imports() {
		var fact packageFact
		p.pass.ImportPackageFact(imported, &fact)
		for _, s := range fact.Functions {
			p.imported[s.Name] = s
		}
		for _, set := range fact.Types {
			p.methodSets[set.Type] = set
		}
		for _, finding := range fact.Reported {
			p.reported[finding] = true
		}
	}
}

func (p *program) exportFacts() {
	needed := references{program: p, functions: map[string]*summary{}, types: map[string]methodSet{}}
	for _, fn := range p.functions {
		if object, ok := fn.Object().(*types.Func); ok && object.Exported() && tellsCallers(object.Signature(), p.summarize(fn)) {
			p.pass.ExportObjectFact(object, p.summarize(fn))
			needed.addAllIn(p.summarize(fn))
		}
	}
	// Drivers want the same bytes from every run, which maps would not give.
	p.pass.ExportPackageFact(&packageFact{
		Functions: sortedValues(needed.functions), Types: sortedValues(needed.types), Reported: slices.Sorted(maps.Keys(p.reported)),
	})
}

// tellsCallers reports whether a summary says more than callers assume of a function that has none.
func tellsCallers(signature *types.Signature, s *summary) bool {
	for param := range signature.Params().Variables() {
		if isFunction(param.Type()) || isContext(param.Type()) {
			return true
		}
	}
	return len(s.Effects) > 0 || slices.ContainsFunc(s.Results, func(v *value) bool { return v.Kind != kindUnknown })
}

func sortedValues[V any](byName map[string]V) []V {
	var values []V
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}

// references collects the functions and the types that values name.
type references struct {
	program   *program
	functions map[string]*summary
	types     map[string]methodSet
}

func (r references) addAllIn(s *summary) {
	r.addValues(s.Results)
	for _, e := range s.Effects {
		r.addValues(e.Args)
	}
}

func (r references) addValues(values []*value) {
	for _, v := range values {
		if v.Kind == kindFunction {
			r.addFunction(v.Text)
		}
		if _, added := r.types[v.Text]; v.Kind == kindInterface && !added {
			if set := r.program.methodsOf(v.Text); len(set.Methods) > 0 {
				r.types[v.Text] = set
				for _, m := range set.Methods {
					r.addFunction(m.Callee.Name)
				}
			}
		}
		r.addValues(v.Parts)
	}
}

func (r references) addFunction(name string) {
	if s := r.program.summaryOf(name); s != nil && r.functions[name] == nil {
		r.functions[name] = s
		r.addAllIn(s)
	}
}
