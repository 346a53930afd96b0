// Package loopback lets the golden cases call their generated code over HTTP.
package loopback

import (
	"errors"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

// A Constructor is a generated NewXServer.
type Constructor[Impl any, Server idem.Service] = func(Impl, idem.Store, idem.Scope, ...idem.ServerOption) (Server, error)

// Start serves impl until the test ends, and returns the URL.
func Start[Impl any, Server idem.Service](t *testing.T, newServer Constructor[Impl, Server], impl Impl) string {
	service, err := newServer(impl, memstore.New(memstore.WithPurgeInterval(0)), idem.Unscoped, idem.WithUnknownMembersRefused())
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(idemhttp.NewHandler(service))
	t.Cleanup(server.Close)
	return server.URL
}

// Serve is Start, and returns a transport.
func Serve[Impl any, Server idem.Service](t *testing.T, newServer Constructor[Impl, Server], impl Impl) idem.Transport {
	return idemhttp.NewTransport(Start(t, newServer, impl))
}

// Want fails the test unless got is deeply equal to want.
func Want(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v (%[1]v), want %#v", got, want)
	}
}

// Returns gives a function that checks the results of a call.
func Returns[T any](t *testing.T, want T, wantErr error) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if !errors.Is(err, wantErr) {
			t.Errorf("got error %v, want %v", err, wantErr)
		}
		Want(t, got, want)
	}
}
