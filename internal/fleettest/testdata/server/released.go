//go:build released

package main

import (
	"context"

	"github.com/idemgen/idemgen/runtime/idem"
)

// The release has no steps, and always claims first.
func newServer(_ context.Context, db database) (*idem.Server, error) { return newServerAsDeclared(db) }

func claimLast(*idem.Dedupe) {}
