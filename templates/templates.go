// Package templates holds the files that "idemgen init" writes, which the user then owns.
package templates

import "embed"

// FS has a text/template under project/ for each file of a new project, named like it with ".tmpl" added.
// A template that gives only white space stands for no file.
//
//go:embed project
var FS embed.FS
