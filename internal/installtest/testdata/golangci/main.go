// This program is golangci-lint with idemgen's analyzer added as a module plugin.
package main

import (
	"log"
	"runtime"

	"github.com/golangci/golangci-lint/v2/pkg/commands"
	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	"github.com/idemgen/idemgen/generator/idemvet"
)

type plugin struct{}

func (plugin) GetLoadMode() string { return register.LoadModeTypesInfo }

func (plugin) BuildAnalyzers() ([]*analysis.Analyzer, error) {
	return []*analysis.Analyzer{idemvet.Analyzer}, nil
}

func init() {
	register.Plugin("idemvet", func(any) (register.LinterPlugin, error) { return plugin{}, nil })
}

func main() {
	if err := commands.Execute(commands.BuildInfo{Version: "2.15.0", GoVersion: runtime.Version()}); err != nil {
		log.Fatal(err)
	}
}
