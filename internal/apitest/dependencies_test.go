package apitest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"

	"github.com/idemgen/idemgen/testdata/testfile"
)

func requirements(t *testing.T, path string) []*modfile.Require {
	t.Helper()
	file, err := modfile.Parse(path, []byte(testfile.Read(t, path)), nil)
	if err != nil {
		t.Fatal(err)
	}
	return file.Require
}

// Every requirement of the root module raises the versions of all its users.
func TestRootModuleRequiresNothingForTestsAlone(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-C", "../..", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./...")
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	linked := strings.Fields(string(out))
	for _, required := range requirements(t, "../../go.mod") {
		if !required.Indirect && !slices.Contains(linked, required.Mod.Path) {
			t.Errorf("only tests import %s: move them to the module in internal/", required.Mod.Path)
		}
	}
}

func TestTestsUseTheMinimumVersions(t *testing.T) {
	minimum := map[string]string{}
	for _, required := range requirements(t, "../../go.mod") {
		minimum[required.Mod.Path] = required.Mod.Version
	}
	for _, required := range requirements(t, "../go.mod") {
		if want, shared := minimum[required.Mod.Path]; shared && required.Mod.Version != want {
			t.Errorf("internal/go.mod has %s, so the minimum that users may have, %s, is not tested", required.Mod, want)
		}
	}
}
