package idemhttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func Example() {
	// Generated code declares the method, and wraps this server and client.
	greet := &idem.Method[string, string]{Service: "Greeter", Name: "Greet"}
	service, err := idem.NewServer(memstore.New(), idem.Unscoped, []idem.Handler{
		greet.Handler(func(_ context.Context, name string) (string, error) { return "Hello, " + name, nil }),
	})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(idemhttp.NewHandler(service))
	defer server.Close()

	client := idem.NewClient(idemhttp.NewTransport(server.URL))
	fmt.Println(greet.Call(context.Background(), client, "world"))
	// Output: Hello, world <nil>
}
