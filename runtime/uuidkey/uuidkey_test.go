package uuidkey_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/uuidkey"
)

func Example() {
	// A generated client's constructor takes the same arguments.
	_ = idem.NewClient(idemhttp.NewTransport("http://localhost:8080"), idem.WithKeySource(uuidkey.V7()))
}

func TestVersions(t *testing.T) {
	for want, source := range map[uuid.Version]idem.KeySource{4: uuidkey.V4(), 7: uuidkey.V7()} {
		first, _ := source.NewKey(t.Context())
		second, _ := source.NewKey(t.Context())
		if id, err := uuid.Parse(first); err != nil || id.Version() != want || first == second {
			t.Errorf("got %s and %s, %v; want version %d", first, second, err, want)
		}
	}
}
