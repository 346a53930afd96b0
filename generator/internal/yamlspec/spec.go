// Package yamlspec reads services from a YAML spec.
package yamlspec

import (
	"go/token"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

// Read reads the spec at path.
func Read(path, _ string, problems *diag.List) *model.File {
	problems.Addf(token.Position{Filename: path}, "specs cannot be read yet; declare the service in Go")
	return nil
}
