// Package opaque uses a protobuf message with the opaque API. Package paypb is what protoc-gen-go makes,
// with default_api_level=API_OPAQUE, of: message Charge { optional int64 cents = 1; }
package opaque

import (
	"context"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/idemgen/idemgen/internal/valuetest/testdata/opaque/paypb"
)

type Embedding struct {
	*paypb.Charge
	Note string
}

// Wrapped follows the generator's advice.
type Wrapped struct{ Charge *paypb.Charge }

func (w Wrapped) MarshalJSON() ([]byte, error) { return protojson.Marshal(w.Charge) }

func (w *Wrapped) UnmarshalJSON(data []byte) error {
	w.Charge = new(paypb.Charge)
	return protojson.Unmarshal(data, w.Charge)
}

//idem:service
type Payments interface {
	Pay(ctx context.Context, charge *paypb.Charge) error
	Embed(ctx context.Context) (Embedding, error)
	Wrap(ctx context.Context, charge Wrapped) error
}
