package apitest

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/testdata/testfile"
)

// releases holds the SHA-256 of each frozen listing in testdata, which is api.txt as
// it was in a released commit. Nothing rewrites these files.
var releases = map[string]string{
	"149cf2d": "e8a60aadcec6b9be3cf3c17cbfe63b0f0fe60401a9263e87bd62d1cd362e3060",
}

// This reads api.txt, which TestListingIsCurrent holds to the code.
func TestReleasedAPIIsKept(t *testing.T) {
	for commit, want := range releases {
		path := "testdata/" + commit + ".txt"
		released := testfile.Read(t, path)
		if got := fmt.Sprintf("%x", sha256.Sum256([]byte(released))); got != want {
			t.Errorf("%s has been edited: restore it with git show %s:api.txt", path, commit)
		}
		for _, problem := range breaks(released, testfile.Read(t, listingPath)) {
			t.Errorf("programs written against %s would not compile, or would change: %s", commit, problem)
		}
	}
}

// An entry is one line of a listing, with the import path that it is listed under.
type entry struct{ pkg, line string }

func entries(listing string) (all []entry) {
	var pkg string
	for line := range strings.SplitSeq(listing, "\n") {
		if heading, ok := strings.CutPrefix(line, "# "); ok {
			pkg = heading
		} else if line != "" {
			all = append(all, entry{pkg, line})
		}
	}
	return all
}

// breaks says how the current listing breaks programs that use the released one.
func breaks(released, current string) (problems []string) {
	before, after := entries(released), entries(current)
	for _, old := range before {
		if !slices.Contains(after, old) {
			problems = append(problems, fmt.Sprintf("%s has lost %q", old.pkg, old.line))
		}
		declared, open := strings.CutSuffix(strings.TrimPrefix(old.line, "type "), " interface, open")
		if !open {
			continue
		}
		name, _, _ := strings.Cut(declared, "[")
		for _, added := range after {
			if added.pkg == old.pkg && strings.HasPrefix(added.line, "method "+name+".") && !slices.Contains(before, added) {
				problems = append(problems, fmt.Sprintf("others implement %s, which has gained %q", name, added.line))
			}
		}
	}
	return problems
}

func TestBreaksAreFound(t *testing.T) {
	const released = `# m/p
const p.Limit int = 1
type p.Codec[T any] interface, open
method p.Codec.Name() string
type p.Option interface, sealed
type p.Store interface, open
`
	edit := func(from, to string) string { return strings.Replace(released, from, to, 1) }
	for current, want := range map[string]string{
		edit("const p.Limit int = 1\n", ""):                                         `lost "const p.Limit`,
		edit("= 1", "= 2"):                                                          `lost "const p.Limit`,
		edit("m/p", "m/moved/p"):                                                    "m/p has lost",
		edit("Store interface, open", "Store interface, sealed"):                    `lost "type p.Store`,
		released + "method p.Store.Close() error\n":                                 "others implement p.Store",
		released + "method p.Codec.Size(T) int\n":                                   "others implement p.Codec",
		released + "method p.Option.Name() string\n":                                "",
		released + "func p.New() p.Store\n":                                         "",
		released + "type p.Store2 interface, open\nmethod p.Store2.Close() error\n": "",
	} {
		if got := strings.Join(breaks(released, current), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q, for:\n%s", got, want, current)
		}
	}
}
