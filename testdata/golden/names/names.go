// Package names uses every name that generated code might want for itself.
package names

import (
	stdctx "context"
	htmltemplate "html/template"
	stdtime "time"

	. "github.com/idemgen/idemgen/testdata/golden/names/dotted"
	"github.com/idemgen/idemgen/testdata/golden/names/money-go/v2"
	other "github.com/idemgen/idemgen/testdata/golden/names/other/money"
	ours "github.com/idemgen/idemgen/testdata/golden/names/other/store"
	"github.com/idemgen/idemgen/testdata/golden/names/template"
)

// These take the names of imports, of builtins, and of generated variables.
var (
	context, idem, retry, time int
	len, new, append           bool
	shadowsLocals              string
	shadowsLocalsArgs          string
)

// These take the names of the generator's parameters and locals.
type (
	impl   struct{ N int }
	store  struct{ N int }
	scope  struct{ N int }
	opts   struct{ N int }
	req    struct{ N int }
	res    struct{ N int }
	server struct{ N int }
	any    = float64
)

//idem:service
//idem:retry backoff=1ms
type Shadows interface {
	Locals(c stdctx.Context, ctx, s, res, err, shadowsLocals2, shadowsLocals2Args string) (req, key string, _ error)
	Types(_ stdctx.Context, impl impl, store store, scope scope, opts opts, server server) (req req, res res, err error)
	Builtins(nil stdctx.Context, string string, error int, true any) error
	Imports(ctx stdctx.Context, money money.Amount, other other.Amount, time stdtime.Duration, a htmltemplate.HTML, b template.Name, c ours.Shelf) (Dot, error)
	Shelf(ctx stdctx.Context, n int) (ours.Shelf, error)
	Unnamed(stdctx.Context, int, string) (int, string, error)
	Blank(_ stdctx.Context, _ int, arg1 string, _ bool) (_ int, result1 string, _ error)
	Größe(ctx stdctx.Context, größe int, 名前 string, a, A, _a int) error
}

//idem:service
type 口座 interface {
	入金(ctx stdctx.Context, 金額 int) (int, error)
}
