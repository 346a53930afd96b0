// Package checkcase builds cases for the tests of idemtest.Check, which run both
// in its own package and against database servers.
package checkcase

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
)

// verdict is a test that keeps its failure to itself.
type verdict struct {
	testing.TB
	message string
}

func (v *verdict) Fatalf(format string, args ...any) { v.message = fmt.Sprintf(format, args...) }

// Expect runs Check, which must fail with want in its message, or pass if want is empty.
func Expect(t *testing.T, c idemtest.Case, want string) {
	t.Helper()
	v := &verdict{TB: t}
	idemtest.Check(v, c)
	if !strings.Contains(v.message, want) || want == "" && v.message != "" {
		t.Errorf("Check said %q, want %q", v.message, want)
	}
}

// New returns a case with one method, whose handler runs effect.
func New(store idem.Store, dedupe idem.Dedupe, effect func(context.Context) error, count func(context.Context) (int, error)) idemtest.Case {
	method := &idem.Method[int, int]{Service: "Shop", Name: "Order", Dedupe: dedupe}
	handler := method.Handler(func(ctx context.Context, n int) (int, error) { return n, effect(ctx) })
	return idemtest.Case{
		Store: store,
		NewServer: func(store idem.Store, opts ...idem.ServerOption) (idem.Service, error) {
			return idem.NewServer(store, idem.Unscoped, []idem.Handler{handler}, opts...)
		},
		Call: func(ctx context.Context, transport idem.Transport) error {
			_, err := method.Call(ctx, idem.NewClient(transport), 1)
			return err
		},
		Effects: count,
	}
}
