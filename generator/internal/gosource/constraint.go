package gosource

import (
	"cmp"
	"go/ast"
	"go/build/constraint"
	"slices"
)

// buildConstraint returns the //go:build line that the output of file needs, or "".
// It is the file's own, or else what its old +build lines add up to. A file that imports "C" also needs cgo.
func buildConstraint(file *ast.File) string {
	var expr, legacy constraint.Expr
	for _, group := range file.Comments {
		for _, comment := range group.List {
			switch line, err := constraint.Parse(comment.Text); {
			case err != nil || comment.Pos() > file.Package:
			case constraint.IsGoBuild(comment.Text):
				expr = line
			case group != file.Doc:
				legacy = and(legacy, line)
			}
		}
	}
	expr = cmp.Or(expr, legacy)
	if slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return importPath(spec) == "C" }) {
		expr = and(expr, &constraint.TagExpr{Tag: "cgo"})
	}
	if expr == nil {
		return ""
	}
	return "//go:build " + expr.String()
}

// and joins two constraints, of which the first may be nil.
func and(x, y constraint.Expr) constraint.Expr {
	if x == nil {
		return y
	}
	return &constraint.AndExpr{X: x, Y: y}
}
