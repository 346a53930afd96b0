package emit

import (
	"fmt"
	"go/types"
	"strconv"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A side is the client or the server of a service. Both have the same methods.
type side struct {
	typeName, receiver, field string
}

func (e *emitter) service(s *model.Service) {
	if len(s.Errors) > 0 {
		e.declaredErrors(s)
	}
	methodNames := model.Scope{}
	for _, m := range s.Methods {
		e.declaration(s, m)
		methodNames[m.Name] = true
	}
	e.client(s, side{s.Client, "c", methodNames.Free("client")})
	e.server(s, side{s.Server, "s", methodNames.Free("server")})
}

func (e *emitter) sideType(s *model.Service, via side, runtimeType, doc string) {
	if s.Doc != "" && !e.file.FromSpec {
		doc += "\n\n" + s.Doc
	}
	e.decl(doc, jen.Type().Id(via.typeName).Struct(jen.Id(via.field).Op("*").Add(e.qual(idemPkg, runtimeType))))
	e.decl("", jen.Var().Id("_").Id(s.Name).Op("=").Parens(jen.Op("*").Id(via.typeName)).Call(e.builtin("nil")))
}

func (e *emitter) client(s *model.Service, via side) {
	e.sideType(s, via, "Client", fmt.Sprintf("%s calls a remote [%s].\nIt gives each call one key, and retries under that key.", s.Client, s.Name))
	e.decl(s.NewClient+" returns a client that sends its calls through transport.",
		jen.Func().Id(s.NewClient).Params(
			jen.Id("transport").Add(e.qual(idemPkg, "Transport")),
			jen.Id("opts").Op("...").Add(e.qual(idemPkg, "ClientOption")),
		).Op("*").Id(s.Client).Block(
			jen.Return(jen.Op("&").Id(s.Client).Values(e.qual(idemPkg, "NewClient").Call(jen.Id("transport"), jen.Id("opts").Op("...")))),
		))
	e.methods(s, via)
}

func (e *emitter) server(s *model.Service, via side) {
	e.sideType(s, via, "Server", fmt.Sprintf("%s wraps a [%s], so that it acts on each key once.", s.Server, s.Name))
	impl, store, scope, opts := e.local("impl"), e.local("store"), e.local("scope"), e.local("opts")
	handlers := make([]jen.Code, len(s.Methods))
	for i, m := range s.Methods {
		handlers[i] = jen.Id(m.Var).Dot("Handler").Call(e.handler(impl, m))
	}
	e.decl(fmt.Sprintf("%s wraps %s. Records are kept in %s, and %s says whose call each is.", s.NewServer, impl, store, scope),
		jen.Func().Id(s.NewServer).Params(
			jen.Id(impl).Id(s.Name),
			jen.Id(store).Add(e.qual(idemPkg, "Store")),
			jen.Id(scope).Add(e.qual(idemPkg, "Scope")),
			jen.Id(opts).Op("...").Add(e.qual(idemPkg, "ServerOption")),
		).Params(jen.Op("*").Id(s.Server), e.builtin("error")).Block(
			jen.List(jen.Id("server"), jen.Err()).Op(":=").Add(e.qual(idemPkg, "NewServer")).Call(
				jen.Id(store), jen.Id(scope), jen.Index().Add(e.qual(idemPkg, "Handler"), lines(handlers...)), jen.Id(opts).Op("...")),
			jen.If(jen.Err().Op("!=").Nil()).Block(jen.Return(jen.Nil(), jen.Err())),
			jen.Return(jen.Op("&").Id(s.Server).Values(jen.Id("server")), jen.Nil()),
		))
	e.decl(model.ServerAccessor+" returns the server for a transport to serve.",
		jen.Func().Params(jen.Id("s").Op("*").Id(s.Server)).Id(model.ServerAccessor).Params().Op("*").Add(e.qual(idemPkg, "Server")).Values(
			jen.Return(jen.Id("s").Dot(via.field))))
	e.methods(s, via)
}

// handler adapts a method of the implementation to func(context.Context, Req) (Res, error).
func (e *emitter) handler(impl string, m *model.Method) jen.Code {
	method := jen.Id(impl).Dot(m.Name)
	if m.Request.Whole && m.Response.Whole {
		return method
	}
	req := "req"
	if len(m.Params) == 0 {
		req = "_"
	}
	args := append([]jen.Code{jen.Id("ctx")}, unpack(req, m.Request)...)
	if m.Variadic {
		args[len(args)-1] = jen.Add(args[len(args)-1]).Op("...")
	}
	call := method.Call(args...)
	params := jen.Func().Params(jen.Id("ctx").Add(e.qual(contextPkg, "Context")), jen.Id(req).Add(e.message(m.Request)))
	switch len(m.Results) {
	case 0:
		return params.Params(jen.Struct(), e.builtin("error")).Block(jen.Return(jen.Struct().Values(), call))
	case 1:
		return params.Params(e.message(m.Response), e.builtin("error")).Block(jen.Return(call))
	}
	return params.Params(jen.Id("res").Add(e.message(m.Response)), jen.Err().Add(e.builtin("error"))).Block(
		jen.List(append(unpack("res", m.Response), jen.Err())...).Op("=").Add(call),
		jen.Return(jen.Id("res"), jen.Err()),
	)
}

// unpack lists the values that the variable, a message, carries.
func unpack(variable string, m model.Message) []jen.Code {
	if m.Whole {
		return []jen.Code{jen.Id(variable)}
	}
	var values []jen.Code
	for f := range m.Type.(*types.Struct).Fields() {
		values = append(values, jen.Id(variable).Dot(f.Name()))
	}
	return values
}

func (e *emitter) methods(s *model.Service, via side) {
	for _, m := range s.Methods {
		e.call(s, m, via)
		if m.Lookup == "" {
			continue
		}
		ctx, key := jen.Id("ctx").Add(e.qual(contextPkg, "Context")), jen.Id("key").Add(e.builtin("string"))
		caller := jen.Id(via.receiver).Dot(via.field)
		e.decl(fmt.Sprintf("%s returns the recorded answer of the %s call with this key.\nIt only reads: without an answer, the outcome stays unknown.", m.Lookup, m.Name),
			e.method(via, m.Lookup, m, model.Scope{}, []jen.Code{ctx, key},
				jen.Id(m.Var).Dot("Lookup").Call(jen.Id("ctx"), caller, jen.Id("key"))))
		e.decl(fmt.Sprintf("%s settles the %s call with this key.\nIt returns the answer, or sees to it that a call which has not run never will.", m.Resolve, m.Name),
			e.method(via, m.Resolve, m, model.Scope{}, []jen.Code{ctx, key, jen.Id("opts").Op("...").Add(e.qual(idemPkg, "ResolveOption"))},
				jen.Id(m.Var).Dot("Resolve").Call(jen.Id("ctx"), caller, jen.Id("key"), jen.Id("opts").Op("..."))))
	}
}

// call writes the method of the interface itself.
func (e *emitter) call(s *model.Service, m *model.Method, via side) {
	scope := model.Scope{m.Var: true, m.Request.Name: true}
	names := paramNames(m, scope)
	via.receiver = scope.Free(via.receiver)

	request := jen.Id(names[len(names)-1])
	if !m.Request.Whole {
		var fields []jen.Code
		for i, name := range names[1:] {
			fields = append(fields, field(m.Request.Type.(*types.Struct).Field(i).Name(), jen.Id(name)))
		}
		request = e.message(m.Request).Values(fields...)
	}
	call := jen.Id(m.Var).Dot("Call").Call(jen.Id(names[0]), jen.Id(via.receiver).Dot(via.field), request)
	doc := m.Doc
	if strings.TrimSpace(doc) == "" {
		doc = fmt.Sprintf("%s implements [%s].", m.Name, s.Name)
	}
	e.decl(doc, e.method(via, m.Name, m, scope, e.params(m, names), call))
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

func (e *emitter) params(m *model.Method, names []string) []jen.Code {
	params := []jen.Code{jen.Id(names[0]).Add(e.qual(contextPkg, "Context"))}
	for i, p := range m.Params {
		if m.Variadic && i == len(m.Params)-1 {
			params = append(params, jen.Id(names[i+1]).Op("...").Add(e.typ(p.Type.(*types.Slice).Elem())))
		} else {
			params = append(params, jen.Id(names[i+1]).Add(e.typ(p.Type)))
		}
	}
	return params
}

func (e *emitter) results(m *model.Method) []jen.Code {
	var results []jen.Code
	for _, r := range m.Results {
		results = append(results, e.typ(r.Type))
	}
	return append(results, e.builtin("error"))
}

// method declares a method that returns the results of m, which call gives as a message and an error.
func (e *emitter) method(via side, name string, m *model.Method, scope model.Scope, params []jen.Code, call jen.Code) jen.Code {
	body := []jen.Code{jen.Return(call)}
	if !m.Response.Whole {
		res, err := "_", scope.Free("err")
		if len(m.Results) > 0 {
			res = scope.Free("res")
		}
		body = []jen.Code{
			jen.List(jen.Id(res), jen.Id(err)).Op(":=").Add(call),
			jen.Return(append(unpack(res, m.Response), jen.Id(err))...),
		}
	}
	return jen.Func().Params(jen.Id(via.receiver).Op("*").Id(via.typeName)).Id(name).Params(params...).Params(e.results(m)...).Block(body...)
}
