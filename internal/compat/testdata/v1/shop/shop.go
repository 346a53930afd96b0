// Package shop is the source from which shop.idem.go was generated, once.
package shop

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrSoldOut is a declared sentinel.
var ErrSoldOut = errors.New("sold out")

// A LimitError is a declared type.
type LimitError struct {
	Limit int `json:"limit"`
}

func (e *LimitError) Error() string { return fmt.Sprint("the limit is ", e.Limit) }

// Shop uses every option that reaches generated code.
//
//idem:service name=Store
//idem:dedupe ttl=forever
//idem:error ErrSoldOut status=409
//idem:error LimitError code=over_limit status=402
type Shop interface {
	//idem:dedupe isolation=serializable handler-timeout=1m
	//idem:retry attempts=2 attempt-timeout=1m backoff=1ms max-backoff=2ms deadline=2m
	Order(ctx context.Context, req Order) (Receipt, error)

	//idem:dedupe mode=lease lease=1m ttl=876000h
	Ship(ctx context.Context, req Order) (Receipt, error)

	//idem:method name=PayBack
	//idem:dedupe mode=lease rerun=false key=number
	Refund(ctx context.Context, number int64, reason string) (cents int, note string, err error)

	//idem:dedupe mode=none
	Stock(ctx context.Context, item string) (int, error)
}

// An Order is a request.
type Order struct {
	Item    string    `json:"item"`
	Count   int       `json:"count"`
	Due     time.Time `json:"due"`
	TraceID string    `json:"trace_id" idem:"-"`
}

// A Receipt is a result.
type Receipt struct {
	Number int64  `json:"number"`
	Note   string `json:"note"`
}
