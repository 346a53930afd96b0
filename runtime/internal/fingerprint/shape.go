package fingerprint

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// A shape is what the canonical form needs to know of a type, worked out once.
type shape struct {
	kind   reflect.Kind
	how    treatment
	elem   *shape
	fields []field
	unset  func() []byte // the form of the zero value; nil if it has none

	embedded  []field // the embedded pointers that lead to fields
	wrapsTime bool
}

type treatment int

const (
	byKind treatment = iota
	asInstant
	asBytes
	asJSON
)

type field struct {
	name      string
	index     []int
	typ       reflect.Type
	shape     *shape
	tagged    bool
	ignored   bool
	omitEmpty bool
	omitZero  bool

	// presenceCounts tells "clear this" from "leave it alone", though both may marshal to null.
	presenceCounts bool
}

func (f *field) leadsTo(other *field) bool {
	return len(f.index) < len(other.index) && slices.Equal(f.index, other.index[:len(f.index)])
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := buildShape(t, map[reflect.Type]*shape{})
	shapes.Store(t, s)
	return s
}

func buildShape(t reflect.Type, building map[reflect.Type]*shape) *shape {
	if s, ok := building[t]; ok {
		return s
	}
	s := &shape{kind: t.Kind(), how: treatmentOf(t)}
	s.unset = sync.OnceValue(func() []byte { return zeroForm(t, s) })
	building[t] = s
	if s.how != byKind {
		s.wrapsTime = s.kind == reflect.Struct && holdsTime(t, map[reflect.Type]bool{})
		return s
	}
	switch s.kind {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s.elem = buildShape(t.Elem(), building)
	case reflect.Struct:
		s.fields = jsonFields(t)
		for i := range s.fields {
			f := &s.fields[i]
			f.shape = buildShape(f.typ, building)
			f.presenceCounts = f.shape.how == asJSON && (f.omitZero || f.omitEmpty && f.shape.kind != reflect.Struct && f.shape.kind != reflect.Array)
		}
		s.embedded = embeddedPointers(t, s.fields)
	}
	return s
}

func holdsTime(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || seen[t] {
		return false
	}
	seen[t] = true
	return t.ConvertibleTo(reflect.TypeFor[time.Time]()) ||
		slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsTime(f.Type, seen) })
}

// embeddedPointers returns those on the way to fields, sorted by their Go names.
func embeddedPointers(t reflect.Type, fields []field) (pointers []field) {
	for _, f := range fields {
		for length := 1; length < len(f.index); length++ {
			if step := t.FieldByIndex(f.index[:length]); step.Type.Kind() == reflect.Pointer {
				pointers = append(pointers, field{name: step.Name, index: f.index[:length]})
			}
		}
	}
	slices.SortFunc(pointers, func(a, b field) int { return cmp.Or(strings.Compare(a.name, b.name), slices.Compare(a.index, b.index)) })
	return slices.CompactFunc(pointers, func(a, b field) bool { return slices.Equal(a.index, b.index) })
}

func treatmentOf(t reflect.Type) treatment {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return asInstant
	case t == reflect.TypeFor[json.Number]():
		return asJSON
	case t.Kind() == reflect.String:
		// Its marshaler may mask it, as one for secrets does.
		return byKind
	case marshalsItself(t):
		return asJSON
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !marshalsItself(t.Elem()):
		return asBytes
	}
	return byKind
}

func marshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func zeroForm(t reflect.Type, s *shape) (form []byte) {
	// A marshaler need not expect a zero value, which nobody has sent it.
	defer func() { _ = recover() }()
	form, err := s.append(nil, reflect.New(t).Elem(), 0)
	if err != nil {
		return nil
	}
	return form
}

// jsonFields returns the fields that count, sorted by name. Of those that share
// a name, encoding/json keeps the least nested, then the tagged, and none on a tie.
func jsonFields(t reflect.Type) []field {
	all := collectFields(t, nil, false, map[reflect.Type]bool{})
	rank := func(f field) int {
		if f.tagged {
			return 2 * len(f.index)
		}
		return 2*len(f.index) + 1
	}
	slices.SortFunc(all, func(a, b field) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(rank(a), rank(b)))
	})
	var kept []field
	for i, f := range all {
		beaten := i > 0 && all[i-1].name == f.name
		tied := i+1 < len(all) && all[i+1].name == f.name && rank(all[i+1]) == rank(f)
		if !beaten && !tied && !f.ignored {
			kept = append(kept, f)
		}
	}
	return kept
}

func collectFields(t reflect.Type, path []int, ignored bool, enclosing map[reflect.Type]bool) []field {
	if enclosing[t] {
		return nil
	}
	enclosing[t] = true
	defer delete(enclosing, t)

	var fields []field
	for f := range t.Fields() {
		target := f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		embedsStruct := f.Anonymous && target.Kind() == reflect.Struct
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && !embedsStruct {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		index := slices.Concat(path, f.Index)
		ignored := ignored || f.Tag.Get("idem") == "-"
		if embedsStruct && name == "" {
			fields = append(fields, collectFields(target, index, ignored, enclosing)...)
			continue
		}
		fields = append(fields, field{
			name: cmp.Or(name, f.Name), index: index, typ: f.Type, tagged: name != "", ignored: ignored,
			omitEmpty: slices.Contains(strings.Split(options, ","), "omitempty"),
			omitZero:  slices.Contains(strings.Split(options, ","), "omitzero"),
		})
	}
	return fields
}
