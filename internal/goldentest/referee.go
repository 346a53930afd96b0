// Package goldentest holds the generator's output to other tools: the compiler,
// an OpenAPI validator and a JSON Schema validator. The golden cases' own tests
// import it, so they are run from this module.
package goldentest

import (
	"net/http"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/idemgen/idemgen/runtime/idemhttp"
)

// A Referee holds requests and replies to an OpenAPI document.
type Referee struct {
	router routers.Router
	Report func(format string, args ...any)
}

// NewReferee returns a Referee that fails the test.
func NewReferee(t *testing.T, path string) *Referee {
	doc, err := openapi3.NewLoader().LoadFromFile(path)
	if err != nil {
		t.Fatal(err)
	}
	doc.Servers = nil                    // The router would take the relative URL "/" for a prefix of the whole URL.
	router, err := legacy.NewRouter(doc) // which validates the document
	if err != nil {
		t.Fatal(err)
	}
	return &Referee{router, t.Errorf}
}

// Conforming makes a transport fail the test if a request or a reply departs from the document at path.
func Conforming(t *testing.T, path string) idemhttp.TransportOption {
	return idemhttp.WithClient(&http.Client{Transport: NewReferee(t, path)})
}

// RoundTrip implements http.RoundTripper.
func (r *Referee) RoundTrip(req *http.Request) (*http.Response, error) {
	route, params, err := r.router.FindRoute(req)
	if err != nil {
		r.Report("%s: %v", req.URL.Path, err)
		return nil, err
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true}
	input := &openapi3filter.RequestValidationInput{Request: req, Route: route, PathParams: params, Options: options}
	if err := openapi3filter.ValidateRequest(req.Context(), input); err != nil {
		r.Report("request to %s: %v", req.URL.Path, err)
	}
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	reply := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: res.StatusCode, Header: res.Header, Body: res.Body, Options: options}
	if err := openapi3filter.ValidateResponse(req.Context(), reply); err != nil {
		r.Report("reply from %s: %v", req.URL.Path, err)
	}
	res.Body = reply.Body
	return res, nil
}
