package idemhttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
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

func ExampleNewMiddleware() {
	orders := 0
	routes := http.NewServeMux()
	routes.HandleFunc("POST /orders", func(w http.ResponseWriter, _ *http.Request) {
		orders++
		_, _ = fmt.Fprint(w, "order ", orders)
	})
	store := memstore.New()
	protect, err := idemhttp.NewMiddleware(store, idem.Unscoped, idem.Dedupe{Mode: idem.ModeLease})
	if err != nil {
		log.Fatal(err)
	}
	handler := protect(routes)

	for _, key := range []string{"first", "first", "second"} {
		request, response := httptest.NewRequest(http.MethodPost, "/orders", nil), httptest.NewRecorder()
		request.Header.Set(idemhttp.HeaderKey, key)
		handler.ServeHTTP(response, request)
		fmt.Println(response.Body, response.Header()[idemhttp.HeaderReplayed])
	}
	// Output:
	// order 1 []
	// order 1 [true]
	// order 2 []
}
