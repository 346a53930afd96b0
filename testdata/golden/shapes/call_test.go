package shapes

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/big"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/goldentest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
	"github.com/idemgen/idemgen/testdata/golden/shapes/api"
)

type echo struct{ Shapes }

func (echo) Nothing(Ctx) error                            { return nil }
func (echo) Place(Ctx, *Order) error                      { return nil }
func (echo) Count(Ctx, Order) error                       { return nil }
func (echo) At(_ Ctx, when time.Time) (time.Time, error)  { return when, nil }
func (echo) Marshalers(_ Ctx, c Coded) (Coded, error)     { return c, nil }
func (echo) Recursive(_ Ctx, tree *Tree) ([]*Tree, error) { return []*Tree{tree, nil}, nil }
func (echo) Aliases(_ Ctx, _ api.Token, pair Pair[api.Token]) (api.Token, error) {
	return pair[1], nil
}

func (echo) Generic(Ctx, Page[string, api.Token]) (*Page[int, Tree], error) { return nil, nil }

func (echo) Sum(_ context.Context, sum int, more ...int) (int, int, error) {
	for _, n := range more {
		sum += n
	}
	return sum, len(more), nil
}

// Every request and reply is also held to the OpenAPI document.
func TestValuesComeBack(t *testing.T) {
	ctx := t.Context()
	client := NewShapesClient(idemhttp.NewTransport(loopback.Start(t, NewShapesServer, Shapes(echo{})), goldentest.Conforming(t, "shapes.openapi.yaml")))
	loopback.Want(t, client.Nothing(ctx), nil)
	loopback.Returns(t, api.Token{Value: "b"}, nil)(client.Aliases(ctx, api.Token{}, Pair[api.Token]{{Value: "a"}, {Value: "b"}}))
	loopback.Returns[*Page[int, Tree]](t, nil, nil)(client.Generic(ctx, Page[string, api.Token]{Next: &Page[string, api.Token]{}}))
	tree := &Tree{"root", []Tree{{Label: "leaf"}}}
	loopback.Returns(t, []*Tree{tree, nil}, nil)(client.Recursive(ctx, tree))
	sum, count, err := client.Sum(ctx, 1, 2, 3)
	loopback.Returns(t, [2]int{6, 2}, nil)([2]int{sum, count}, err)
	when := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	loopback.Returns(t, when, nil)(client.At(ctx, when))
	coded := Coded{big.NewInt(1 << 62), map[netip.Addr]bool{netip.IPv6Loopback(): true}, json.RawMessage(`[1]`), []byte{0, 255}, "x", time.Second}
	loopback.Returns(t, coded, nil)(client.Marshalers(ctx, coded))
	nulls := Coded{Raw: json.RawMessage("null")}
	loopback.Returns(t, nulls, nil)(client.Marshalers(ctx, nulls))

	loopback.Want(t, client.Place(ctx, &Order{Meta: &Meta{ID: new(OrderID("o-1"))}}), nil)
	loopback.Want(t, client.LookupPlace(ctx, "o-1"), nil)
	loopback.Want(t, client.Count(ctx, Order{Count: 12}), nil)
	loopback.Want(t, client.ResolveCount(ctx, "12", idem.Since(time.Now())), nil)
	loopback.Want(t, idem.CodeOf(client.LookupCount(ctx, "13")), "no_result")
	for _, keyless := range []*Order{nil, {}, {Meta: &Meta{}}} {
		loopback.Want(t, idem.CodeOf(client.Place(ctx, keyless)), "missing_key")
	}
}

func TestArgumentsAndResultsAreMembers(t *testing.T) {
	url := loopback.Start(t, NewShapesServer, Shapes(echo{}))
	for _, c := range [][3]string{
		{"Sum", `{"start":1,"more":[2]}`, `{"sum":3,"count":1}`},
		{"At", `{"when":"2030-01-02T03:04:05Z"}`, `"2030-01-02T03:04:05Z"`},
		{"Nothing", `{}`, `{}`},
	} {
		req, _ := http.NewRequest(http.MethodPost, url+"/Shapes/"+c[0], bytes.NewBufferString(c[1]))
		req.Header.Set(idemhttp.HeaderKey, "k")
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(res.Body)
		loopback.Returns(t, c[2], nil)(string(bytes.TrimSpace(body)), err)
		res.Body.Close()
	}
}

func TestAMethodWithoutArgumentsNeedsNoBody(t *testing.T) {
	url := loopback.Start(t, NewShapesServer, Shapes(echo{}))
	req, _ := http.NewRequest(http.MethodPost, url+"/Shapes/Nothing", nil)
	req.Header.Set(idemhttp.HeaderKey, "k")
	res, err := goldentest.NewReferee(t, "shapes.openapi.yaml").RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	loopback.Want(t, res.StatusCode, http.StatusOK)
}
