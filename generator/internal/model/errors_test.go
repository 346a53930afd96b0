package model

import (
	"regexp"
	"slices"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/testdata/testfile"
)

// The runtime's lists are unexported, and the others are not Go, so each is read as text.
func TestEveryListOfReservedCodesIsTheSame(t *testing.T) {
	var want []string
	for _, err := range Reserved {
		want = append(want, idem.CodeOf(err))
	}
	slices.Sort(want)

	quotedCode := regexp.MustCompile("[\"`]([a-z_]+)[\"`]")
	for path, list := range map[string]string{
		"runtime/idem/problem.go":         `= reserve\(\d+, ("\w+")`,
		"runtime/internal/reply/codes.go": `(?s)func IsReserved(.*?)return true`,
		"schema/idemgen.schema.json":      `"not": \{"enum": (\[.*\])`,
		"docs/declaring.md":               `\| Reserved codes (.*)`,
	} {
		var got []string
		for _, part := range regexp.MustCompile(list).FindAllStringSubmatch(testfile.Read(t, "../../../"+path), -1) {
			for _, code := range quotedCode.FindAllStringSubmatch(part[1], -1) {
				got = append(got, code[1])
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s has\n%v, and the generator\n%v", path, got, want)
		}
	}
}
