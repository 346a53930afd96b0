package idemhttp

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/adapter"
	"github.com/idemgen/idemgen/runtime/internal/httpreply"
	"github.com/idemgen/idemgen/runtime/internal/seam"
)

// A MiddlewareOption configures [NewMiddleware]. Every [HandlerOption] is one.
type MiddlewareOption interface{ applyToMiddleware(*middlewareConfig) }

type middlewareConfig struct {
	handler       handler
	serverOptions []idem.ServerOption
}

func (o HandlerOption) applyToMiddleware(c *middlewareConfig) { o(&c.handler) }

type serverOptions []idem.ServerOption

func (o serverOptions) applyToMiddleware(c *middlewareConfig) {
	c.serverOptions = append(c.serverOptions, o...)
}

// WithServerOptions gives the middleware options of package idem, such as
// [idem.WithMissingKeysAllowed], [idem.WithMaxReplyBytes] or [idem.WithObserver].
// The Request that [idem.WithCheck] shows is an [*http.Request], whose body it may read.
func WithServerOptions(opts ...idem.ServerOption) MiddlewareOption { return serverOptions(opts) }

// NewMiddleware returns middleware that runs a handler once for each Idempotency-Key, and
// gives every retry the first response. It belongs after authentication, which scope
// relies on and which a replay must pass too.
//
// With [idem.ModeLease] a handler needs no change, and may run again if it did not finish.
// With [idem.ModeTx], what it writes through the store's DB(r.Context()) commits together
// with its response, and only if that is a success.
//
// POST and PATCH need a key. PUT and DELETE use one if it is there, and all other requests
// pass through. A key names one request in its scope, whatever the route: with another
// verb, path, query or body it is refused. That includes a request that follows a
// 307 or 308, so put middleware that redirects, as for a trailing slash, outside this one.
//
// Requests are compared without regard to escapes, JSON's white space, a multipart boundary, or
// the order of members and fields, unless those share a name. The spelling of a number counts,
// and so do a zero against an absent member, a part's headers, and every byte of any other body.
//
// A response is held back until it is recorded, so a handler can't flush or hijack.
// 2xx and 3xx are recorded as successes, and 4xx as failures. But 401, 403, 404, 405, 408,
// 409, 425, 429, 5xx and a panic are passed on unrecorded, and a retry runs the handler again.
//
// A replay lacks Set-Cookie, hop-by-hop headers and trailers. Compression is best placed outside
// the middleware. Inside it, Accept-Encoding offers at most gzip, which is undone for a retry that
// does not accept it. A panic is logged with its stack, and then goes on to your recovery middleware.
//
// The handler's context outlives a caller who leaves, and ends after dedupe.HandlerTimeout.
func NewMiddleware(store idem.Store, scope idem.Scope, dedupe idem.Dedupe, opts ...MiddlewareOption) (func(http.Handler) http.Handler, error) {
	switch {
	case dedupe.Mode != idem.ModeTx && dedupe.Mode != idem.ModeLease:
		return nil, fmt.Errorf("idemhttp: the middleware needs idem.ModeTx or idem.ModeLease, and the mode is %s", dedupe.Mode)
	case dedupe.NoRerun:
		return nil, errors.New("idemhttp: the middleware can't have NoRerun, which would make a key indeterminate after any 401 or 500")
	}
	config := middlewareConfig{handler: newHandler(nil)}
	for _, opt := range opts {
		opt.applyToMiddleware(&config)
	}
	method := adapter.Declare(httpreply.Service, httpreply.Method, dedupe, responseCodec{})
	var err error
	if config.handler.server, err = idem.NewServer(store, scope, []idem.Handler{method}, config.serverOptions...); err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler { return &protected{&config.handler, next} }, nil
}

// ServerOf returns the server behind a result of [NewMiddleware], whose
// [idem.Server.Drain] completes a shutdown. For any other middleware it returns nil.
func ServerOf(middleware func(http.Handler) http.Handler) *idem.Server {
	next := http.NewServeMux()
	if p, ok := middleware(next).(*protected); ok {
		return p.handler.server
	}
	return nil
}

type responseCodec struct{}

func (responseCodec) Name() string { return httpreply.Codec }

// protected is a handler behind the middleware.
type protected struct {
	handler *handler // It has the server, and the limits on a request's body.
	next    http.Handler
}

func (p *protected) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !usesKey(r) {
		p.next.ServeHTTP(w, r)
		return
	}
	key, note := readNotedKey(r.Header)
	if outer := idem.HandlerKey(r.Context()); outer != "" && (key == outer || key == "") {
		// The request would find its own claim, and be told to wait for ever.
		WriteError(w, explain(idem.ErrInternal, "the request has passed the idempotency middleware twice; a route must have it only once"))
		return
	}
	e := &exchange{protected: p, w: w, r: r, timed: p.handler.startBodyTimeout(w, r)}
	e.answer(adapter.Serve(r.Context(), p.handler.server, seam.Call{
		Service: httpreply.Service, Method: httpreply.Method, Key: key, KeyHeader: note, Header: r.Header, Work: e,
	}))
}

func usesKey(r *http.Request) bool {
	switch r.Method {
	case http.MethodPost, http.MethodPatch:
		return true
	case http.MethodPut, http.MethodDelete:
		return len(r.Header[HeaderKey]) > 0
	}
	return false
}
