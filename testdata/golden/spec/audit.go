// Package spec has a spec, and a Go interface that uses its types.
package spec

import "context"

//idem:service
type Audit interface {
	Review(ctx context.Context, receipt Receipt) error
}

var _ = NewAuditClient
