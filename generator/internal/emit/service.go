package emit

import (
	"fmt"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// A side is the client or the server of a service. Both have the same methods.
type side struct {
	typeName, receiver string
	field              string // holds the runtime's client or server
}

// service writes everything that is generated for s.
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
	if s.Outbox != nil {
		e.outbox(s)
	}
}

// sideType declares the struct of a client or a server, and has the compiler check that it implements s.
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
	args := ids(append([]string{"ctx"}, unpack(req, m.Request)...))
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
		jen.List(ids(append(unpack("res", m.Response), "err"))...).Op("=").Add(call),
		jen.Return(jen.Id("res"), jen.Err()),
	)
}
