// Package openapi describes services for clients in other languages.
package openapi

import (
	"go/token"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

// File returns the document for file.
func File(file *model.File, problems *diag.List) []byte {
	problems.Addf(token.Position{Filename: file.Source}, "OpenAPI cannot be written yet; leave out -openapi")
	return nil
}
