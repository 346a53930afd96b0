package emit

// This file spells the parameters and results of a method, and moves them into and out of its messages.

import (
	"go/types"
	"strconv"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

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

// params declares the context and the parameters of m, under the names from paramNames.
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

// results lists the types that m returns, its error included.
func (e *emitter) results(m *model.Method) jen.Code {
	var results []jen.Code
	for _, r := range m.Results {
		results = append(results, e.typ(r.Type))
	}
	return jen.Params(append(results, e.builtin("error"))...)
}

// pack makes a message of the variables that hold its values.
func (e *emitter) pack(m model.Message, variables []string) jen.Code {
	if m.Whole {
		return jen.Id(variables[0])
	}
	fields := make([]jen.Code, len(variables))
	for i, variable := range variables {
		fields[i] = field(m.Type.(*types.Struct).Field(i).Name(), jen.Id(variable))
	}
	return e.message(m).Values(fields...)
}

// unpack lists the expressions for the values of a message that is held in variable.
func unpack(variable string, m model.Message) []string {
	if m.Whole {
		return []string{variable}
	}
	var values []string
	for f := range m.Type.(*types.Struct).Fields() {
		values = append(values, variable+"."+f.Name())
	}
	return values
}

func ids(names []string) []jen.Code {
	codes := make([]jen.Code, len(names))
	for i, name := range names {
		codes[i] = jen.Id(name)
	}
	return codes
}
