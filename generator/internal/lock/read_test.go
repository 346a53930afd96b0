package lock

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// Whatever the text, it is either refused with a reason, or gives a lock that can be compared and agrees with itself.
func FuzzParse(f *testing.F) {
	paths, _ := filepath.Glob("../../../testdata/golden/*/*.idem.lock") // The pattern is well formed.
	if len(paths) == 0 {
		f.Fatal("there are no golden locks")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Add([]byte("version: 1\nservices: {S: {methods: {M: {mode: tx, ttl: 1h, result: A}}}}\ntypes: {A: optional<B>, B: list<A>}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var problems diag.List
		l := Parse("a.idem.lock", text, &problems)
		if (l == nil) != (problems.Len() > 0) {
			t.Fatalf("the lock is %v, and the error %v", l, problems.Err())
		}
		if l == nil {
			return
		}
		if breaks := Breaks([]*Lock{l}, []*Lock{l}); len(breaks) > 0 {
			t.Fatalf("the lock breaks itself: %v", breaks)
		}
	})
}
