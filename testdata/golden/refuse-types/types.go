package refuse

import (
	"context"
	"io"
	"math/big"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/idemgen/idemgen/testdata/golden/refuse-types/other"
)

type (
	Order struct {
		Items []map[string]*Item
	}
	Item struct {
		Done    chan bool
		Notify  func()
		Body    io.Reader
		Cause   error
		Phase   complex128
		Lock    sync.Mutex
		Price   money
		ByPoint map[[2]int]string
		Totals  map[string]big.Int
		Level   level
		Trace   string `idem:"skip"`
	}
	money struct{ cents int64 }
	level int

	Stamped struct {
		time.Time
		Note string
	}
	Left  struct{ ID string }
	Right struct{ ID string }
	Both  struct {
		Left
		Right
		*hidden
		other.Secret
	}
	hidden struct{ N int }

	OpaqueError struct{ reason string }
)

func (level) MarshalText() ([]byte, error) { return nil, nil }
func (e OpaqueError) Error() string        { return e.reason }

//idem:service
//idem:error OpaqueError
type Lossy interface {
	Place(ctx context.Context, order Order) error
	Stamp(ctx context.Context, both Both) (Stamped, error)
	Foreign(ctx context.Context, job other.Job) error
	Undefined(ctx context.Context, req Missing) error
	NoContext(id string) error
	NoError(ctx context.Context) string
}

//idem:service
type Generic[T any] interface {
	Get(ctx context.Context) (T, error)
}

//idem:service
type Constraint interface{ ~int }

//idem:service
type Empty interface{}

//idem:service
type Embeds interface {
	other.Private
	io.Closer
	Absent
}

//idem:service
type Advice interface {
	Parameter(ctx context.Context, done chan bool, locks []*sync.WaitGroup) error
	Library(ctx context.Context, hooks *httptrace.GotConnInfo) error
	Fields(ctx context.Context, id id, local struct{ n int }) error
}

type id struct{ n int }

func (i id) MarshalJSON() ([]byte, error) { return nil, nil }
