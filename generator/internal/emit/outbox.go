package emit

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// outbox writes the client that queues the calls of s, and the struct of functions that receive their answers.
func (e *emitter) outbox(s *model.Service) {
	methods, methodNames := s.Deduplicated(), model.Scope{}
	for _, m := range methods {
		methodNames[m.Name] = true
	}
	e.answersType(s, methods)
	answers := make([]jen.Code, len(methods))
	for i, m := range methods {
		answers[i] = jen.Id("answers").Dot(m.Name)
		if !m.Request.Whole || !m.Response.Whole {
			adapter := methodNames.Free("adapt" + model.Camel(m.Name))
			e.answerAdapter(s, m, adapter)
			answers[i] = jen.Id("answers").Dot(adapter).Call()
		}
	}

	outboxField := methodNames.Free("outbox")
	e.decl(fmt.Sprintf("%s queues calls to a remote [%s], in the transaction of the code that makes them.\n"+
		"A call is sent if and only if that transaction commits, and is retried under one key even if this process dies.", s.Outbox.Name, s.Name),
		jen.Type().Id(s.Outbox.Name).Struct(jen.Id(outboxField).Op("*").Add(e.qual(durablePkg, "Outbox"))))
	e.newOutbox(s, methods, answers)
	for _, m := range methods {
		e.enqueue(s, m, outboxField)
	}
}

func (e *emitter) answersType(s *model.Service, methods []*model.Method) {
	fields := make([]jen.Code, len(methods))
	for i, m := range methods {
		doc := fmt.Sprintf("%s receives the arguments of a queued %[1]s call, followed by its answer.", m.Name)
		fields[i] = comment(doc).Id(m.Name).Func().Params(e.answerParams(m)...).Add(e.builtin("error"))
	}
	e.decl(fmt.Sprintf("%s holds the functions that receive the answers to the calls of a [%s].\n"+
		"Each runs in the transaction that removes the call from the outbox, so its writes commit once.\n"+
		"The error that it gets is nil, or says that the call has failed for good.\n\n"+
		"Any of them may be nil. A call of that method that fails is then listed as stuck.", s.Outbox.Answers, s.Outbox.Name),
		jen.Type().Id(s.Outbox.Answers).Struct(fields...))
}

// answerParams lists the context, the arguments, the results and the error of m. A variadic argument is a slice.
func (e *emitter) answerParams(m *model.Method) []jen.Code {
	scope := model.Scope{}
	names := paramNames(m, scope)
	params := []jen.Code{jen.Id(names[0]).Add(e.qual(contextPkg, "Context"))}
	for i, p := range m.Params {
		params = append(params, jen.Id(names[i+1]).Add(e.typ(p.Type)))
	}
	for i, r := range m.Results {
		name := r.Name
		if name == "" && m.Response.Whole {
			name = "result"
		} else if name == "" {
			name = "result" + strconv.Itoa(i+1)
		}
		params = append(params, jen.Id(scope.Free(name)).Add(e.typ(r.Type)))
	}
	return append(params, jen.Id(scope.Free("err")).Add(e.builtin("error")))
}

// answerAdapter writes the method that turns the user's answer function into the one that durable.Queued takes,
// which has exactly one request and one response. A nil function must stay nil, because the worker
// keeps a failed call only if nobody receives its answer.
func (e *emitter) answerAdapter(s *model.Service, m *model.Method, name string) {
	ctxType, reqType, resType, errType := e.qual(contextPkg, "Context"), e.message(m.Request), e.message(m.Response), e.builtin("error")
	receiver, req, res := e.local("a"), "req", "res"
	if len(m.Params) == 0 {
		req = "_"
	}
	if len(m.Results) == 0 {
		res = "_"
	}
	answer := jen.Id(receiver).Dot(m.Name)
	args := ids(slices.Concat([]string{"ctx"}, unpack(req, m.Request), unpack(res, m.Response), []string{"err"}))
	e.decl(fmt.Sprintf("%s returns %s.%s in the form that the outbox calls, or nil if it is not set.", name, receiver, m.Name),
		jen.Func().Params(jen.Id(receiver).Id(s.Outbox.Answers)).Id(name).Params().Func().Params(ctxType, reqType, resType, errType).Add(errType).Block(
			jen.If(jen.Add(answer).Op("==").Nil()).Block(jen.Return(jen.Nil())),
			jen.Return(jen.Func().Params(jen.Id("ctx").Add(ctxType), jen.Id(req).Add(reqType), jen.Id(res).Add(resType), jen.Err().Add(errType)).Add(errType).Block(
				jen.Return(jen.Add(answer).Call(args...)),
			)),
		))
}

// newOutbox writes the constructor. There is an expression in answers for each of methods.
func (e *emitter) newOutbox(s *model.Service, methods []*model.Method, answers []jen.Code) {
	queued := make([]jen.Code, len(methods))
	for i, m := range methods {
		queued[i] = e.qual(durablePkg, "Queued").Call(jen.Id(m.Var), answers[i])
	}
	e.decl(s.Outbox.New+" returns an outbox whose calls worker sends through transport.\n"+
		"Queued calls are stored under name, so keep it the same from one release to the next.",
		jen.Func().Id(s.Outbox.New).Params(
			jen.Id("worker").Op("*").Add(e.qual(durablePkg, "Worker")),
			jen.Id("name").Add(e.builtin("string")),
			jen.Id("transport").Add(e.qual(idemPkg, "Transport")),
			jen.Id("answers").Id(s.Outbox.Answers),
			jen.Id("opts").Op("...").Add(e.qual(durablePkg, "OutboxOption")),
		).Params(jen.Op("*").Id(s.Outbox.Name), e.builtin("error")).Block(
			jen.List(jen.Id("outbox"), jen.Err()).Op(":=").Add(e.qual(durablePkg, "NewOutbox")).Call(
				jen.Id("worker"), jen.Id("name"), jen.Id("transport"), jen.Index().Add(e.qual(durablePkg, "OutboxMethod"), lines(queued...)), jen.Id("opts").Op("...")),
			jen.If(jen.Err().Op("!=").Nil()).Block(jen.Return(jen.Nil(), jen.Err())),
			jen.Return(jen.Op("&").Id(s.Outbox.Name).Values(jen.Id("outbox")), jen.Nil()),
		))
}

// enqueue writes the method of the outbox that queues a call of m.
func (e *emitter) enqueue(s *model.Service, m *model.Method, outboxField string) {
	// No parameter may hide a name that the body needs.
	scope := model.Scope{m.Var: true, m.Request.Name: true, e.qualifier(durablePkg): true}
	names := paramNames(m, scope)
	receiver, key, err := scope.Free("o"), scope.Free("key"), scope.Free("err")

	doc := fmt.Sprintf("%s queues a call of [%s.%[1]s] in the transaction that %[3]s carries, and returns the call's key.\n"+
		"Without a transaction it fails, and queues nothing.\n\n%s", m.Name, s.Name, names[0], m.Doc)
	e.decl(doc,
		jen.Func().Params(jen.Id(receiver).Op("*").Id(s.Outbox.Name)).Id(m.Name).Params(e.params(m, names)...).
			Params(jen.Id(key).Add(e.builtin("string")), jen.Id(err).Add(e.builtin("error"))).Block(
			jen.Return(e.qual(durablePkg, "Enqueue").Call(jen.Id(names[0]), jen.Id(receiver).Dot(outboxField), jen.Id(m.Var), e.pack(m.Request, names[1:]))),
		))
}
