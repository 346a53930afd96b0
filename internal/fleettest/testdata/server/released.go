//go:build released

package main

import (
	"context"

	"github.com/idemgen/idemgen/runtime/idem"
)

// The release has no steps.
func newServer(_ context.Context, db database) (*idem.Server, error) { return newServerAsDeclared(db) }
