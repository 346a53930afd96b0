package idemvet

// This file recognizes the types that the rules speak of, such as pools, stores and contexts.

import (
	"go/types"
	"slices"
	"strings"
)

// declarationOf returns the named type that t is or points to, or nil.
func declarationOf(t types.Type) *types.TypeName {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj()
	}
	return nil
}

func packageOf(t types.Type) string {
	if declared := declarationOf(t); declared != nil {
		return declared.Pkg().Path()
	}
	return ""
}

func isNamed(t types.Type, path string, names ...string) bool {
	return packageOf(t) == path && slices.Contains(names, declarationOf(t).Name())
}

func isDatabasePackage(path string) bool {
	return path == "database/sql" || strings.HasPrefix(path, pgxPath) || strings.HasPrefix(path, "github.com/jackc/pgconn")
}

func isStore(t types.Type) bool { return strings.HasPrefix(packageOf(t), runtimePath+"store/") }

// isPool reports whether what is written through a value of type t is never part of a call's transaction.
func isPool(t types.Type) bool {
	path := packageOf(t)
	return isNamed(t, "database/sql", "DB", "Conn") || isDatabasePackage(path) && strings.HasSuffix(path, "/pgxpool") && isNamed(t, path, "Pool", "Conn")
}

// isHandle reports whether t is a type of a driver or a store through which statements run.
func isHandle(t types.Type) bool {
	return (isStore(t) || isDatabasePackage(packageOf(t))) && isNamed(t, packageOf(t), "DB", "Pool", "Conn", "Tx")
}

// isTransaction goes by the name, so that the transactions of data layers such as sqlx count too.
func isTransaction(t types.Type) bool {
	declared := declarationOf(t)
	return declared != nil && declared.Name() == "Tx"
}

func isContext(t types.Type) bool {
	_, isPointer := t.(*types.Pointer)
	return !isPointer && isNamed(t, "context", "Context")
}

func isString(t types.Type) bool { return t.Underlying() == types.Typ[types.String] }
func isError(t types.Type) bool  { return t == types.Universe.Lookup("error").Type() }

func isFunction(t types.Type) bool {
	_, ok := t.Underlying().(*types.Signature)
	return ok
}

// fieldOf returns a field of the struct that t is or points to, as it was declared.
func fieldOf(t types.Type, index int) *types.Var {
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return fieldOf(t.Elem(), index)
	case *types.Struct:
		return t.Field(index).Origin()
	}
	// It is a type parameter, whose fields can be set only by position or in a literal.
	return types.NewField(0, nil, "_", types.Typ[types.Invalid], false)
}
