// Package shapes has the types and signatures that a service may use.
package shapes

import (
	"context"
	"encoding/json"
	"math/big"
	"net/netip"
	"time"

	"github.com/idemgen/idemgen/testdata/golden/shapes/api"
)

type (
	Ctx         = context.Context
	Pair[T any] = [2]T

	Page[K comparable, V any] struct {
		Items map[K]V
		Next  *Page[K, V] `json:"next,omitempty"`
	}

	Tree struct {
		Label    string `json:"label"`
		Children []Tree `json:"children"`
	}

	OrderID string

	Meta struct {
		ID *OrderID `json:"id"`
	}

	Order struct {
		*Meta
		Count  uint16        `json:"count,string"`
		Done   chan struct{} `json:"-"`
		cached int           `json:"-"`
	}

	Coded struct {
		Big   *big.Int
		Addrs map[netip.Addr]bool
		Raw   json.RawMessage
		Bytes []byte
		Any   any
		Wait  time.Duration
	}
)

//idem:service
type Shapes interface {
	Nothing(ctx Ctx) error
	Aliases(ctx Ctx, token api.Token, pair Pair[api.Token]) (api.Token, error)
	Generic(ctx context.Context, page Page[string, api.Token]) (*Page[int, Tree], error)
	Recursive(ctx context.Context, tree *Tree) ([]*Tree, error)
	Sum(ctx context.Context, start int, more ...int) (sum, count int, err error)
	Trees(ctx context.Context, trees ...Tree) (int, error)
	At(ctx context.Context, when time.Time) (time.Time, error)
	Marshalers(ctx context.Context, coded Coded) (Coded, error)
	Anonymous(ctx context.Context, req struct {
		Name string `json:"name"`
	}) (map[string]struct{ N byte }, error)

	//idem:dedupe key=order.ID
	//idem:allow Place.order
	Place(ctx context.Context, order *Order) error
	//idem:dedupe key=Count
	Count(context.Context, Order) error
	//idem:dedupe key=meta.ID
	Tag(ctx context.Context, label string, meta Meta) error
}
