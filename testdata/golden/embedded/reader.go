package embedded

import (
	"context"

	"github.com/idemgen/idemgen/testdata/golden/embedded/base"
)

//idem:dedupe mode=none
type reader interface {
	base.Pinger

	// List comes from another file.
	List(ctx context.Context) ([]string, error)
}
