//go:build golden && !never

// Package tags has a service that only some builds have.
package tags

import "context"

//idem:service
type Tagged interface {
	Do(ctx context.Context) error
}
