package routers_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	echo4 "github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/idemgen/idemgen/examples/integrations/routers"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

type middleware = func(http.Handler) http.Handler

// A shop is what each router serves at /shops/{shop}/orders.
type shop struct {
	store   *memstore.Store
	protect middleware
	log     bytes.Buffer
	orders  atomic.Int32
}

func newShop(t *testing.T) *shop {
	gin.SetMode(gin.TestMode)
	s := &shop{store: memstore.New(memstore.WithPurgeInterval(0))}
	logged := idemhttp.WithServerOptions(idem.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil))))
	var err error
	if s.protect, err = idemhttp.NewMiddleware(s.store, idem.Unscoped, idem.Dedupe{Mode: idem.ModeTx}, logged); err != nil {
		t.Fatal(err)
	}
	return s
}

// order writes through the transaction, and then answers as the item says. Status 0 means to write nothing.
func (s *shop) order(ctx context.Context, shop, item string) (status int, text string) {
	if err := s.store.OnCommit(ctx, func() { s.orders.Add(1) }); err != nil {
		panic(err)
	}
	switch item {
	case "nothing":
		return 0, ""
	case "gold":
		return http.StatusPaymentRequired, "too dear"
	case "smoke":
		return http.StatusServiceUnavailable, "try later"
	case "fire":
		panic("fire")
	}
	return http.StatusCreated, item + " from " + shop
}

func (s *shop) chi(chain ...middleware) http.Handler {
	router := chi.NewRouter()
	router.Use(chain...)
	router.Route("/shops/{shop}", func(router chi.Router) {
		router.HandleFunc("/orders", func(w http.ResponseWriter, r *http.Request) {
			if status, text := s.order(r.Context(), chi.URLParam(r, "shop"), r.FormValue("item")); status != 0 {
				w.Header().Set("Content-Type", "text/plain")
				w.WriteHeader(status)
				_, _ = io.WriteString(w, text)
			}
		})
	})
	return router
}

func (s *shop) gin(adapted gin.HandlerFunc) http.Handler {
	engine := gin.New()
	engine.Use(gin.RecoveryWithWriter(io.Discard), adapted)
	engine.Any("/shops/:shop/orders", func(c *gin.Context) {
		if status, text := s.order(c.Request.Context(), c.Param("shop"), c.PostForm("item")); status != 0 {
			c.String(status, text)
		}
	})
	return engine
}

func (s *shop) echo4(adapted echo4.MiddlewareFunc) http.Handler {
	e := echo4.New()
	e.Use(adapted)
	e.Any("/shops/:shop/orders", func(c echo4.Context) error {
		switch status, text := s.order(c.Request().Context(), c.Param("shop"), c.FormValue("item")); {
		case status >= 400:
			return echo4.NewHTTPError(status, text)
		case status != 0:
			return c.String(status, text)
		}
		return nil
	})
	return recovering(e)
}

func (s *shop) echo5(adapted echo5.MiddlewareFunc) http.Handler {
	e := echo5.New()
	e.Use(adapted)
	e.Any("/shops/:shop/orders", func(c *echo5.Context) error {
		switch status, text := s.order(c.Request().Context(), c.Param("shop"), c.FormValue("item")); {
		case status >= 400:
			return echo5.NewHTTPError(status, text)
		case status != 0:
			return c.String(status, text)
		}
		return nil
	})
	return recovering(e)
}

func recovering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func send(handler http.Handler, verb, path, key, item, acceptEncoding string) *httptest.ResponseRecorder {
	request, got := httptest.NewRequest(verb, path, strings.NewReader("item="+item)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept-Encoding", acceptEncoding)
	if key != "" {
		request.Header.Set(idemhttp.HeaderKey, key)
	}
	handler.ServeHTTP(got, request)
	return got
}

const orders = "/shops/corner/orders"

func TestEachRouter(t *testing.T) {
	for name, route := range map[string]func(*shop) http.Handler{
		"chi":   func(s *shop) http.Handler { return s.chi(recovering, s.protect) },
		"gin":   func(s *shop) http.Handler { return s.gin(routers.Gin(s.protect)) },
		"echo4": func(s *shop) http.Handler { return s.echo4(routers.Echo4(s.protect)) },
		"echo5": func(s *shop) http.Handler { return s.echo5(routers.Echo5(s.protect)) },
	} {
		s := newShop(t)
		router := route(s)
		for _, c := range []struct {
			verb, path, key, item string
			status                int
			body                  string
			replayed              bool
			orders                int32
		}{
			{"POST", orders, "k1", "tea", 201, "tea from corner", false, 1},
			{"POST", orders, "k1", "tea", 201, "tea from corner", true, 1},
			{"POST", "/shops/other/orders", "k1", "tea", 422, "key_reused", false, 1},
			{"POST", orders, "", "tea", 400, "missing_key", false, 1},
			{"POST", orders, "k2", "gold", 402, "too dear", false, 1},
			{"POST", orders, "k2", "gold", 402, "too dear", true, 1},
			{"POST", orders, "k3", "smoke", 503, "try later", false, 1},
			{"POST", orders, "k3", "fire", 500, "", false, 1},
			{"POST", "/nowhere", "k3", "tea", 404, "", false, 1},
			{"POST", orders, "k3", "nothing", 200, "", false, 2},
			{"POST", orders, "k3", "nothing", 200, "", true, 2},
			{"PUT", orders, "", "jam", 201, "jam from corner", false, 3},
		} {
			got := send(router, c.verb, c.path, c.key, c.item, "")
			replayed := got.Header().Get(idemhttp.HeaderReplayed) == "true"
			if got.Code != c.status || !strings.Contains(got.Body.String(), c.body) || replayed != c.replayed || s.orders.Load() != c.orders {
				t.Errorf("%s: got %d %s, replayed %t, %d orders; want %+v", name, got.Code, got.Body, replayed, s.orders.Load(), c)
			}
			if c.status == 201 && !strings.HasPrefix(got.Header().Get("Content-Type"), "text/plain") {
				t.Errorf("%s: %+v has the headers %v", name, c, got.Header())
			}
		}
	}
}

func TestAnAdapterThatHidesAnErrorCommitsNothing(t *testing.T) {
	for name, route := range map[string]func(*shop) http.Handler{
		"echo4": func(s *shop) http.Handler { return s.echo4(echo4.WrapMiddleware(s.protect)) },
		"echo5": func(s *shop) http.Handler { return s.echo5(echo5.WrapMiddleware(s.protect)) },
		"gin": func(s *shop) http.Handler {
			return s.gin(func(c *gin.Context) {
				s.protect(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					c.Request = r
					c.Next()
				})).ServeHTTP(c.Writer, c.Request)
			})
		},
	} {
		s := newShop(t)
		got := send(route(s), "POST", orders, "k", "gold", "")
		if got.Code < 400 || s.orders.Load() != 0 || !strings.Contains(s.log.String(), "use an adapter") {
			t.Errorf("%s: got %d, %d orders, and the log %q", name, got.Code, s.orders.Load(), &s.log)
		}
	}
}

func TestCompressionOnEitherSide(t *testing.T) {
	compress := chimiddleware.Compress(gzip.BestSpeed)
	offers := map[string]string{"": "", "gzip": "gzip", "gzip, deflate, br, zstd": "gzip", "br": ""}
	for _, side := range []string{"outside", "inside"} {
		for first := range offers {
			for retry := range offers {
				t.Run(fmt.Sprintf("%s, %q then %q", side, first, retry), func(t *testing.T) {
					s := newShop(t)
					router, replayEncoding := s.chi(compress, s.protect), offers[retry]
					if side == "inside" {
						// A replay does not reach the compressor, so a plain record stays plain.
						router, replayEncoding = s.chi(s.protect, compress), min(offers[first], offers[retry])
					}
					wantTea(t, send(router, "POST", orders, "k", "tea", first), offers[first])
					wantTea(t, send(router, "POST", orders, "k", "tea", retry), replayEncoding)
					if s.orders.Load() != 1 {
						t.Errorf("got %d orders", s.orders.Load())
					}
				})
			}
		}
	}
}

func wantTea(t *testing.T, got *httptest.ResponseRecorder, encoding string) {
	t.Helper()
	if got.Header().Get("Content-Encoding") != encoding {
		t.Fatalf("got the headers %v; want the encoding %q", got.Header(), encoding)
	}
	var body io.Reader = got.Body
	if encoding == "gzip" {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := io.ReadAll(body); err != nil || string(text) != "tea from corner" {
		t.Errorf("got %q, %v", text, err)
	}
}
