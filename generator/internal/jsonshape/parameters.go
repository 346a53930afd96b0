package jsonshape

import (
	"go/types"
	"slices"
	"strings"
)

// MayBeFilledIn reports whether a parameter of type t looks like one through which a function
// hands back data. A pointer to a single value, such as a string, a time or a nullable column,
// is taken for an optional argument. A protobuf message is always passed by pointer.
func MayBeFilledIn(t types.Type) bool {
	pointer, ok := t.Underlying().(*types.Pointer)
	if !ok || isColumn(pointer) {
		return false
	}
	target := pointer.Elem()
	switch u := target.Underlying().(type) {
	case *types.Struct:
		return len(Members(u)) > 0 && !isProtobuf(u)
	case *types.Slice, *types.Map:
		return CodingOf(target) == Plain
	}
	return false
}

// isColumn reports whether a database driver can read into t, as with sql.Scanner and the scanners of pgx.
func isColumn(t *types.Pointer) bool {
	methods := slices.Collect(types.NewMethodSet(t).Methods())
	return slices.ContainsFunc(methods, func(m *types.Selection) bool { return strings.HasPrefix(m.Obj().Name(), "Scan") })
}
