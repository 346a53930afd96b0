package refuse

import (
	"context"
	"errors"
)

var (
	ErrAborted = errors.New("aborted")
	ErrA, ErrB = errors.New("a"), errors.New("b")
	ErrÜber    = errors.New("über")
	NotAnError = 1
)

// idem: this is prose, and so is idem:service in the middle of a line.

//idem:service
type NotAnInterface struct{}

//idem:service
type Number int

//idem:service

type Detached interface{ Do(context.Context) error }

//idem:dedupe ttl=48h
type forgotten interface{ Do(context.Context) error }

//idem:service
type Mistyped interface {
	// idem:dedupe mode=none
	Space(context.Context) error
	//idem: dedupe mode=none
	SpaceAfter(context.Context) error
	//Idem:dedupe mode=none
	Capital(context.Context) error
	//idemgen:dedupe mode=none
	Tool(context.Context) error
	//idme:dedupe mode=none
	Swapped(context.Context) error
	/* idem:dedupe mode=none */
	Block(context.Context) error
	//idem:dedup mode=none
	Verb(context.Context) error
	Trailing(context.Context) error //idem:dedupe mode=none
	//idem:error ErrA
	OnMethod(context.Context) error
}

//idem:service name=a/b
//idem:dedupe lease=5s
//idem:error ErrAborted
//idem:error ErrA code=same status=200
//idem:error ErrB code=same
//idem:error ErrÜber
//idem:error ErrAbortd
//idem:error NotAnError
//idem:error status=400
type Options interface {
	//idem:dedupe mode=leased tll=1h attempts=3
	Unknown(context.Context) error
	//idem:dedupe ttl=24 handler-timeout=30d
	//idem:retry attempts=1.5 backoff=0s
	Values(context.Context) error
	//idem:dedupe mode = none
	Spaces(context.Context) error
	//idem:dedupe ttl=2h ttl=3h
	Twice(context.Context) error
	//idem:dedupe mode=none ttl=1h isolation=serializable rerun=false
	Unfit(context.Context) error
	//idem:dedupe ttl=30s
	//idem:retry backoff=10s attempt-timeout=2m
	Order(context.Context) error
	//idem:method name=Order
	SameName(context.Context) error
}

type Request struct {
	ID     string
	Amount float64
	Local  string `json:"-"`
}

//idem:service
type Keys interface {
	//idem:dedupe key=req.Id
	Field(ctx context.Context, req Request) error
	//idem:dedupe key=request.ID
	Argument(ctx context.Context, req Request) error
	//idem:dedupe key=req.Amount
	Type(ctx context.Context, req Request) error
	//idem:dedupe key=req.Local
	Unsent(ctx context.Context, req Request) error
	//idem:dedupe key=id
	None(ctx context.Context) error
}

//idem:dedupe
type Writer interface {
	Write(context.Context) error
	//idem:dedupe mode=none
	Peek(context.Context) error
}

//idem:service
//idem:dedupe mode=none
type Reads interface {
	Writer
	//idem:dedupe
	Bare(context.Context) error
	//idem:dedupe
	//idem:dedupe mode=tx
	Explicit(context.Context) error
	//idem:dedupe handler-timeout=1s
	Quick(context.Context) error
}

//idem:service
type Writes interface {
	Writer
	//idem:dedupe
	Bare(context.Context) error
}

//idem:service
type Buried interface {
	//go:idem:dedupe mode=none
	Prefixed(context.Context) error
	// Appended does it. //idem:dedupe mode=lease
	Appended(context.Context) error
	/*
		Block does it.
		idem:dedupe mode=lease
	*/
	Block(context.Context) error
	Trailing(context.Context) error // It only reads. //idem:dedupe mode=none
	// Prose would only be retried if it had //idem:dedupe mode=none
	Prose(context.Context) error
}

//idem:service
//idem:error ErrRecord record=no
//idem:allow
type Recording interface {
	Do(ctx context.Context) error
}

var ErrRecord = context.Canceled

func misplaced() {
	//idem:retry attempts=1
}
