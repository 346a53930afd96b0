package openapi

import (
	"cmp"
	"go/types"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/jsonshape"
	"github.com/idemgen/idemgen/generator/internal/model"
)

type schema struct {
	Ref         string            `yaml:"$ref,omitempty"`
	Description string            `yaml:"description,omitempty"`
	Type        string            `yaml:"type,omitempty"`
	Format      string            `yaml:"format,omitempty"`
	Nullable    bool              `yaml:"nullable,omitempty"`
	Enum        []any             `yaml:"enum,omitempty,flow"`
	Minimum     *int64            `yaml:"minimum,omitempty"`
	Maximum     *int64            `yaml:"maximum,omitempty"`
	MinLength   int               `yaml:"minLength,omitempty"`
	Pattern     string            `yaml:"pattern,omitempty"`
	Required    []string          `yaml:"required,omitempty,flow"`
	AllOf       []schema          `yaml:"allOf,omitempty"`
	AnyOf       []schema          `yaml:"anyOf,omitempty"`
	Items       *schema           `yaml:"items,omitempty"`
	Properties  map[string]schema `yaml:"properties,omitempty"`
	Values      *schema           `yaml:"additionalProperties,omitempty"`
}

func ref(name string) schema { return schema{Ref: "#/components/schemas/" + name} }

// annotatable returns a schema that can be given a description. OpenAPI 3.0 ignores everything beside a reference, so that is wrapped.
func (s schema) annotatable() schema {
	if s.Ref != "" {
		return schema{AllOf: []schema{s}}
	}
	return s
}

// null allows only null. OpenAPI 3.0 has no such type, and gives nullable a meaning only beside a type.
var null = schema{Type: "object", Nullable: true, Enum: []any{nil}}

// orNull allows null as well as s. The keyword nullable does not reach into a reference.
func (s schema) orNull() schema {
	if s.Ref != "" {
		return schema{AnyOf: []schema{s, null}}
	}
	s.Nullable = s.Type != "" // A schema without a type allows null already.
	return s
}

// anyValue describes a value of which nothing is known. It spells null out,
// because some validators do not count it as part of the empty schema.
func anyValue(description string) schema {
	return schema{Description: description, AnyOf: []schema{{}, null}}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// schemaOf describes the JSON of t. Named types that may be recursive or have docs become components.
func (w *writer) schemaOf(t types.Type) schema {
	switch {
	case jsonshape.Is(t, "time", "Time"):
		return schema{Type: "string", Format: "date-time"}
	case jsonshape.Is(t, "time", "Duration"):
		return schema{Type: "integer", Format: "int64", Description: "Nanoseconds."}
	case jsonshape.Is(t, "encoding/json", "Number"):
		return schema{Type: "number"}
	case jsonshape.CodingOf(t) == jsonshape.JSON:
		return anyValue("The JSON of the Go type " + types.TypeString(t, (*types.Package).Name) + ".")
	case jsonshape.CodingOf(t) == jsonshape.Text:
		return schema{Type: "string"}
	}
	named, ok := types.Unalias(t).(*types.Named)
	if _, basic := t.Underlying().(*types.Basic); !ok || basic && w.declared[named] == nil {
		return w.structure(t.Underlying(), nil)
	}
	id := types.TypeString(named, nil)
	if _, ok := w.componentOf[id]; !ok {
		short := types.TypeString(named, func(*types.Package) string { return "" })
		name := w.componentNames.Free(cmp.Or(strings.Trim(notInName.ReplaceAllString(short, "_"), "_"), "Type"))
		w.componentOf[id] = name
		w.doc.Components.Schemas[name] = w.structure(named.Underlying(), w.declared[named])
	}
	return ref(w.componentOf[id])
}

// structure describes an underlying type, with the docs and values of its declaration if a spec has one.
func (w *writer) structure(t types.Type, declared *model.Type) schema {
	s := anyValue("") // an interface holds anything
	switch t := t.(type) {
	case *types.Basic:
		s = basicSchema(t)
	case *types.Pointer:
		s = w.schemaOf(t.Elem()).orNull()
	case *types.Slice:
		if basic, ok := t.Elem().Underlying().(*types.Basic); ok && basic.Kind() == types.Uint8 && jsonshape.CodingOf(t.Elem()) == jsonshape.Plain {
			s = schema{Type: "string", Format: "byte", Nullable: true}
		} else {
			s = schema{Type: "array", Items: new(w.schemaOf(t.Elem())), Nullable: true}
		}
	case *types.Array:
		s = schema{Type: "array", Items: new(w.schemaOf(t.Elem()))}
	case *types.Map:
		s = schema{Type: "object", Values: new(w.schemaOf(t.Elem())), Nullable: true}
	case *types.Struct:
		s = w.object(t, declared)
	}
	if declared != nil {
		s.Description = declared.Doc
		for _, value := range declared.Values {
			s.Enum = append(s.Enum, value.Text)
		}
	}
	return s
}

// object describes a struct. It marks no member as required, since the server takes an absent one as zero.
func (w *writer) object(t *types.Struct, declared *model.Type) schema {
	s := schema{Type: "object", Properties: map[string]schema{}}
	for i, member := range jsonshape.Members(t) {
		property := w.schemaOf(member.Field.Type())
		if slices.Contains(member.Options, "string") && slices.Contains([]string{"integer", "number", "boolean"}, property.Type) {
			property = schema{Type: "string", Nullable: property.Nullable}
		}
		if declared != nil && declared.Fields[i].Doc != "" {
			property = property.annotatable()
			property.Description = strings.TrimSpace(declared.Fields[i].Doc + "\n" + property.Description)
		}
		s.Properties[member.Name] = property
	}
	return s
}

func basicSchema(t *types.Basic) schema {
	bounded := func(format string, least, most int64) schema {
		return schema{Type: "integer", Format: format, Minimum: &least, Maximum: &most}
	}
	switch t.Kind() {
	case types.Bool:
		return schema{Type: "boolean"}
	case types.String:
		return schema{Type: "string"}
	case types.Float32:
		return schema{Type: "number", Format: "float"}
	case types.Float64:
		return schema{Type: "number", Format: "double"}
	case types.Int8:
		return bounded("int32", math.MinInt8, math.MaxInt8)
	case types.Int16:
		return bounded("int32", math.MinInt16, math.MaxInt16)
	case types.Uint8:
		return bounded("int32", 0, math.MaxUint8)
	case types.Uint16:
		return bounded("int32", 0, math.MaxUint16)
	case types.Uint32:
		return bounded("int64", 0, math.MaxUint32)
	case types.Int32:
		return schema{Type: "integer", Format: "int32"}
	case types.Int, types.Int64:
		return schema{Type: "integer", Format: "int64"}
	}
	return schema{Type: "integer", Format: "uint64", Minimum: new(int64(0))}
}
