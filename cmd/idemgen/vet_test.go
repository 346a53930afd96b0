package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The whole command runs go vet, which is slow at first, so internal/installtest tests it.

func TestFindingsAreSortedRelativeAndPrintedOnce(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	report := "{}\n"
	for _, place := range []string{"b.go:1:1", "a.go:10:2", "a.go:9:2", "b.go:1:1"} {
		report += fmt.Sprintf(`{"p": {"idemvet": [{"posn": %q, "message": "wrong"}]}}`+"\n", filepath.Join(folder, place))
	}
	got, err := readFindings(strings.NewReader(report))
	if want := []string{"a.go:9:2: wrong", "a.go:10:2: wrong", "b.go:1:1: wrong"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := readFindings(strings.NewReader(`{"p": {"idemvet": {"error": "it failed"}}}`)); err == nil {
		t.Error("an analysis that failed passed as one without findings")
	}
}

func TestVetUsage(t *testing.T) {
	expect(t, "vet -h", 0, "idemgen vet [-tags LIST] [PACKAGES]")
	expect(t, "vet -check", 2, "not defined: -check")
}
