package idemvet_test

import (
	"golang.org/x/tools/go/analysis/multichecker"
	"golang.org/x/tools/go/analysis/passes/nilness"

	"github.com/idemgen/idemgen/generator/idemvet"
)

// This is the main function of a program that runs the analyzer beside others.
func Example() {
	multichecker.Main(idemvet.Analyzer, nilness.Analyzer)
}
