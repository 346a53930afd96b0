package emit

import (
	"cmp"
	"fmt"
	"go/types"
	"strconv"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A forwarder is a method of a client or a server, which hands its call to an idem.Method.
// There are six for each method of a service, and formatting them would be most of a run's work.
// So they are written as gofmt would leave them, and only go through it if they have a type literal.
type forwarder struct {
	name, doc string
	params    []string
	operation string   // of idem.Method
	args      []string // without the caller, which goes after the context
	scope     model.Scope
}

func (e *emitter) methods(s *model.Service, via side) {
	query := []string{"ctx " + e.qualifier(contextPkg) + ".Context", "key string"}
	for _, m := range s.Methods {
		e.forward(via, m, e.call(s, m))
		if m.Lookup == "" {
			continue
		}
		e.builtin("string")
		e.forward(via, m, forwarder{
			name: m.Lookup, params: query, operation: "Lookup", args: []string{"ctx", "key"}, scope: model.Scope{},
			doc: m.Lookup + " returns the recorded answer of the " + m.Name + " call with this key.\nIt only reads: without an answer, the outcome stays unknown.",
		})
		e.forward(via, m, forwarder{
			name: m.Resolve, params: append(query[:2:2], "opts ..."+e.qualifier(idemPkg)+".ResolveOption"),
			operation: "Resolve", args: []string{"ctx", "key", "opts..."}, scope: model.Scope{},
			doc: m.Resolve + " settles the " + m.Name + " call with this key.\nIt returns the answer, or sees to it that a call which has not run never will.",
		})
	}
}

// call is the method of the interface itself.
func (e *emitter) call(s *model.Service, m *model.Method) forwarder {
	scope := model.Scope{m.Var: true, m.Request.Name: true}
	names := paramNames(m, scope)
	request := names[len(names)-1]
	if !m.Request.Whole {
		var fields []string
		for i, name := range names[1:] {
			fields = append(fields, m.Request.Type.(*types.Struct).Field(i).Name()+": "+name)
		}
		request = cmp.Or(m.Request.Name, "struct{}") + "{" + strings.Join(fields, ", ") + "}"
	}
	return forwarder{
		name: m.Name, doc: cmp.Or(strings.TrimSpace(m.Doc), m.Name+" implements ["+s.Name+"]."),
		params: e.params(m, names), operation: "Call", args: []string{names[0], request}, scope: scope,
	}
}

func (e *emitter) forward(via side, m *model.Method, f forwarder) {
	receiver := f.scope.Free(via.receiver)
	call := fmt.Sprintf("%s.%s(%s, %s.%s, %s)", m.Var, f.operation, f.args[0], receiver, via.field, strings.Join(f.args[1:], ", "))
	body := "return " + call
	if !m.Response.Whole {
		res, err := "_", f.scope.Free("err")
		if len(m.Results) > 0 {
			res = f.scope.Free("res")
		}
		body = fmt.Sprintf("%s, %s := %s\n\treturn %s", res, err, call, strings.Join(append(unpack(res, m.Response), err), ", "))
	}
	signature := e.signature(m, f.params)
	code := fmt.Sprintf("func (%s *%s) %s%s {\n\t%s\n}", receiver, via.typeName, f.name, signature, body)
	if strings.Contains(signature, "{") {
		e.decl(f.doc, jen.Id(code))
	} else {
		e.write(f.doc, code)
	}
}

// paramNames names the context and the parameters of m within scope. The user's own names have first choice.
func paramNames(m *model.Method, scope model.Scope) []string {
	names := []string{m.Context}
	for _, p := range m.Params {
		names = append(names, p.Name)
	}
	for i, name := range names {
		if name != "" {
			names[i] = scope.Free(name)
		}
	}
	for i, name := range names {
		switch {
		case name != "":
		case i == 0:
			names[i] = scope.Free("ctx")
		case m.Request.Whole:
			names[i] = scope.Free("req")
		default:
			names[i] = scope.Free("arg" + strconv.Itoa(i))
		}
	}
	return names
}

func (e *emitter) params(m *model.Method, names []string) []string {
	params := []string{names[0] + " " + e.qualifier(contextPkg) + ".Context"}
	for i, p := range m.Params {
		if m.Variadic && i == len(m.Params)-1 {
			params = append(params, names[i+1]+" ..."+e.spell(p.Type.(*types.Slice).Elem()))
		} else {
			params = append(params, names[i+1]+" "+e.spell(p.Type))
		}
	}
	return params
}

// signature has the given parameters and the results of m.
func (e *emitter) signature(m *model.Method, params []string) string {
	e.builtin("error")
	if len(m.Results) == 0 {
		return "(" + strings.Join(params, ", ") + ") error"
	}
	var results []string
	for _, r := range m.Results {
		results = append(results, e.spell(r.Type))
	}
	return "(" + strings.Join(params, ", ") + ") (" + strings.Join(results, ", ") + ", error)"
}
