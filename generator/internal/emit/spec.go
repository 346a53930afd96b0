package emit

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// specDecls writes what a user of Go source would have written: types, errors and interfaces.
func (e *emitter) specDecls() {
	for _, t := range e.file.Types {
		e.mention(t.Named.Underlying(), t.Decl)
		if t.Values == nil {
			e.structDecl(t.Name, cmp.Or(t.Doc, t.Name+" is a type that the spec declares."), t.Named, t.Fields)
		} else {
			e.enum(t)
		}
	}
	declared := model.Scope{}
	for _, s := range e.file.Services {
		for _, sentinel := range s.Errors {
			if !declared[sentinel.Name] {
				declared[sentinel.Name] = true
				doc := "%s is a final answer of [%s]."
				if sentinel.Unrecorded {
					doc = "%s is a refusal of [%s] that leaves the key of a tx method free."
				}
				e.decl(cmp.Or(sentinel.Doc, fmt.Sprintf(doc, sentinel.Name, s.Name)),
					jen.Var().Id(sentinel.Name).Op("=").Add(e.qual(errorsPkg, "New")).Call(jen.Lit(sentinel.Message)))
			}
		}
		methods := make([]jen.Code, len(s.Methods))
		for i, m := range s.Methods {
			methods[i] = comment(m.Doc).Id(m.Name).Params(e.params(m, paramNames(m, model.Scope{}))...).Add(e.results(m))
		}
		e.decl(cmp.Or(s.Doc, s.Name+" is a service that the spec declares."), jen.Type().Id(s.Name).Interface(methods...))
	}
}

// enum writes a string type with its constants, and marshalers that refuse any other value.
func (e *emitter) enum(t *model.Type) {
	var constants, cases []jen.Code
	for _, value := range t.Values {
		constants = append(constants, jen.Id(value.Name).Id(t.Name).Op("=").Lit(value.Text))
		cases = append(cases, jen.Id(value.Name))
	}
	e.decl(strings.TrimSpace(cmp.Or(t.Doc, t.Name+" is an enum that the spec declares."))+"\n\nIts zero value means that a field is not set, and is left out of JSON.",
		jen.Type().Id(t.Name).Add(e.builtin("string")))
	e.decl("The values of ["+t.Name+"].", jen.Const().Defs(constants...))

	bytes := jen.Index().Add(e.builtin("byte"))
	e.decl("MarshalText refuses a value that is not listed.",
		jen.Func().Params(jen.Id("v").Id(t.Name)).Id("MarshalText").Params().Params(bytes, e.builtin("error")).Block(
			jen.Switch(jen.Id("v")).Block(jen.Case(cases...).Block(jen.Return(jen.Add(bytes).Call(jen.Id("v")), e.builtin("nil")))),
			jen.Return(jen.Nil(), e.qual(fmtPkg, "Errorf").Call(jen.Lit("%q is not a value of "+t.Name), jen.String().Call(jen.Id("v")))),
		))
	e.decl("UnmarshalText refuses a value that is not listed.",
		jen.Func().Params(jen.Id("v").Op("*").Id(t.Name)).Id("UnmarshalText").Params(jen.Id("text").Add(bytes)).Error().Block(
			jen.If(jen.List(jen.Id("_"), jen.Err()).Op(":=").Id(t.Name).Call(jen.Id("text")).Dot("MarshalText").Call(), jen.Err().Op("!=").Nil()).Block(jen.Return(jen.Err())),
			jen.Op("*").Id("v").Op("=").Id(t.Name).Call(jen.Id("text")),
			jen.Return(jen.Nil()),
		))
}
