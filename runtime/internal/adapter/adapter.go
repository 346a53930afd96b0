// Package adapter lets a transport run a function of its own under a key, by the same
// protocol as a generated method, without any of that being public.
package adapter

import (
	"context"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/seam"
)

var (
	// Declare returns a method for idem.NewServer that has no implementation. Its calls
	// go through Serve, and its Lookup and Resolve through the server's RoundTrip.
	Declare = seam.Declare.(func(service, name string, dedupe idem.Dedupe, codec seam.Codec) idem.Handler)

	// Serve claims the call's key, runs its work and records the answer. The server
	// must have been given the call's method.
	Serve = seam.Serve.(func(ctx context.Context, server *idem.Server, call seam.Call) idem.Response)

	// Redirect returns a client that makes its attempts over another transport. It shares
	// all else with the given client, the retry budget included.
	Redirect = seam.Redirect.(func(client *idem.Client, transport idem.Transport) *idem.Client)
)
