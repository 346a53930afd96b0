package idemvet

import (
	"fmt"
	"strings"
	"testing"
)

func TestALongPathKeepsItsEndsAndTheSitesToReport(t *testing.T) {
	var whole callPath
	for i := 499; i >= 0; i-- {
		pkg := "shop"
		if i > 300 {
			pkg = "repo"
		}
		whole = callPath{{Function: fmt.Sprint("f", i), At: position{Package: pkg, File: "a.go", Line: i}}}.then(whole)
		if i == 100 {
			if got := whole.siteToReport("shop").Function; got != "f300" {
				t.Errorf("the finding is in %s, want f300, whose call leaves the package", got)
			}
			whole = whole.startingInLoop()
		}
	}
	if got := whole.siteToReport("shop").Function; got != "f100" || len(whole) != maxPathLength {
		t.Errorf("the finding is in %s, on a path of %d sites; want f100, which has the loop, and %d", got, len(whole), maxPathLength)
	}
	got := whole.spelledIn("shop")
	if !strings.HasPrefix(got, " (f0 → … → f100 → … → f300 → … → f487 at") || !strings.HasSuffix(got, " → f499 at repo/a.go:499)") {
		t.Errorf("the path is%s", got)
	}
}
