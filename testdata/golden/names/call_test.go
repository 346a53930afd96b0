package names

import (
	stdctx "context"
	"testing"

	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
)

type echo struct{ Shadows }

func (echo) Locals(_ stdctx.Context, a, b, c, d, e, f string) (string, string, error) {
	return a + b + c, d + e + f, nil
}

func (echo) Blank(_ stdctx.Context, n int, s string, _ bool) (int, string, error) { return n, s, nil }

func (echo) Größe(_ stdctx.Context, size int, name string, a, b, c int) error {
	if size != 1 || name != "名" || a != 2 || b != 3 || c != 4 {
		panic("the arguments were mixed up")
	}
	return nil
}

func (echo) 入金(_ stdctx.Context, n int) (int, error)     { return n + 1, nil }
func (echo) client(_ stdctx.Context, r req) (res, error) { return res(r), nil }
func (echo) server(stdctx.Context) error                 { return nil }

func TestValuesKeepTheirPlaces(t *testing.T) {
	client := NewShadowsClient(loopback.Serve(t, NewShadowsServer, Shadows(echo{})))
	first, second, err := client.Locals(t.Context(), "1", "2", "3", "4", "5", "6")
	loopback.Returns(t, "123 456", nil)(first+" "+second, err)
	n, s, err := client.Blank(t.Context(), 7, "x", true)
	loopback.Returns(t, "x", nil)(s, err)
	loopback.Want(t, n, 7)
	loopback.Want(t, client.Größe(t.Context(), 1, "名", 2, 3, 4), nil)

	loopback.Returns(t, 2, nil)(new口座Client(loopback.Serve(t, new口座Server, 口座(echo{}))).入金(t.Context(), 1))
	loopback.Returns(t, res{5}, nil)(newLedgerClient(loopback.Serve(t, newLedgerServer, ledger(echo{}))).client(t.Context(), req{5}))
}
