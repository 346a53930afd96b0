package idem

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/bridge"
	"github.com/idemgen/idemgen/runtime/internal/jsoncodec"
	"github.com/idemgen/idemgen/runtime/internal/reply"
	"github.com/idemgen/idemgen/runtime/retry"
)

// SupportsGeneratedV1 is named by generated code, so that a runtime too old for
// it fails to compile. Later versions add constants and remove none.
const SupportsGeneratedV1 = true

// Forever is the TTL of records that are never purged.
const Forever time.Duration = math.MaxInt64

// Mode says how a method is deduplicated.
type Mode int

// The modes.
const (
	ModeTx    Mode = iota // claim, effect and reply share a transaction
	ModeLease             // claim, run, record: for effects outside the database
	ModeNone              // retried and never recorded: for reads
	ModeSteps             // stored, and finished without its caller if need be: see package durable
)

// String returns the mode as a directive spells it.
func (m Mode) String() string { return nameOf(m, "tx", "lease", "none", "steps") }

// Isolation is the isolation level of a method's transactions.
type Isolation int

// The isolation levels.
const (
	IsolationDefault Isolation = iota // the database's own
	IsolationReadCommitted
	IsolationRepeatableRead
	IsolationSerializable
)

// Dedupe holds the options of an //idem:dedupe directive. Zero means the default.
type Dedupe struct {
	Mode           Mode
	TTL            time.Duration // how long records are kept at least; 24h
	HandlerTimeout time.Duration // the longest that a handler may run; 30s
	Isolation      Isolation     // ModeTx, and the Tx steps of ModeSteps
	Lease          time.Duration // ModeLease and ModeSteps: renewed while the handler runs; 10s
	NoRerun        bool          // ModeLease only: an unfinished call never runs again
	RecoverFor     time.Duration // ModeSteps only: how long an unfinished call is run again; 12h
	ClaimLast      bool          // ModeTx only: the key is inserted at commit, so a duplicate may run and be rolled back
}

func (d Dedupe) withDefaults() Dedupe {
	d.TTL = cmp.Or(d.TTL, bridge.DefaultTTL)
	d.HandlerTimeout = cmp.Or(d.HandlerTimeout, 30*time.Second)
	d.Lease = cmp.Or(d.Lease, 10*time.Second)
	d.RecoverFor = cmp.Or(d.RecoverFor, bridge.DefaultRecoverFor)
	return d
}

// A Method declares one method of a service to both clients and servers.
// Generated code has one in a variable per method; it is never copied or changed.
type Method[Req, Res any] struct {
	Service, Name string // as on the wire and in records
	Dedupe        Dedupe
	Retry         retry.Policy
	Errors        []DeclaredError

	// Key, if set, takes the key from the request, in place of any other.
	Key func(Req) string

	// Codec is JSON if nil.
	Codec Codec[Req, Res]
}

// A declaration is the part of a Method that does not depend on its types.
type declaration struct {
	service, name string
	dedupe        Dedupe
	retry         retry.Policy
	errors        []DeclaredError
	codec         string
	keyInRequest  bool
	adapted       bool // The implementation comes with each call.

	translateRefusal func(error) error // See [reply.RefusalTranslator]. It may be nil.
}

func (d *declaration) String() string { return d.service + "." + d.name }

func (m *Method[Req, Res]) declaration() *declaration {
	d := &declaration{
		service: m.Service, name: m.Name, dedupe: m.Dedupe.withDefaults(), retry: m.Retry, errors: m.Errors,
		codec: m.codec().Name(), keyInRequest: m.Key != nil,
	}
	if translator, ok := m.Codec.(reply.RefusalTranslator); ok {
		d.translateRefusal = translator.TranslateRefusal
	}
	return d
}

func (m *Method[Req, Res]) codec() Codec[Req, Res] {
	if m.Codec != nil {
		return m.Codec
	}
	return jsoncodec.Codec[Req, Res]{}
}

// A Caller is a [*Client] or a [*Server]: what a [Method] is called through.
type Caller interface {
	exchange(ctx context.Context, d *declaration, req Request, info *CallInfo) ([]byte, error)
}

// Call calls the method. Through a server it makes one attempt, in this goroutine.
func (m *Method[Req, Res]) Call(ctx context.Context, via Caller, req Req) (Res, error) {
	if server, ok := via.(*Server); ok {
		return m.callServer(ctx, server, req)
	}
	d := m.declaration()
	key, named, err := m.keyOf(ctx, d, req)
	if err != nil {
		return m.unsent(ctx, err)
	}
	body, err := m.codec().EncodeRequest(req)
	if err != nil {
		return m.unsent(ctx, refuseLocally(d, key, named, explain(ErrBadRequest, "the request can't be encoded: %v", err)))
	}
	if named && key == "" {
		return m.unsent(ctx, refuseLocally(d, key, named, explain(ErrMissingKey, "the key given for this call is empty")))
	}
	return m.ask(ctx, via, d, Request{Op: OpCall, Key: key, Body: body})
}

func (m *Method[Req, Res]) unsent(ctx context.Context, err error) (Res, error) {
	return m.conclude(ctx, nil, CallInfo{Key: KeyOf(err)}, nil, err)
}

// Lookup returns the recorded answer for a key, and changes nothing. Without
// one it fails with [ErrInProgress] or [ErrNoResult], and the outcome is [Unknown].
func (m *Method[Req, Res]) Lookup(ctx context.Context, via Caller, key string) (Res, error) {
	return m.ask(ctx, via, m.declaration(), Request{Op: OpLookup, Key: key})
}

// Resolve returns the recorded answer for a key. If the call has not arrived, it
// makes sure that it never runs, and fails with [ErrAborted], which is [Failed].
// A client waits for a call that is running; a server says [ErrInProgress].
func (m *Method[Req, Res]) Resolve(ctx context.Context, via Caller, key string, opts ...ResolveOption) (Res, error) {
	req := Request{Op: OpResolve, Key: key}
	for _, opt := range opts {
		opt.applyToResolve(&req)
	}
	return m.ask(ctx, via, m.declaration(), req)
}

func (m *Method[Req, Res]) ask(ctx context.Context, via Caller, d *declaration, req Request) (Res, error) {
	req.Service, req.Method = m.Service, m.Name
	var info CallInfo
	body, err := via.exchange(ctx, d, req, &info)
	return m.conclude(ctx, d, info, body, err)
}

// conclude decodes even a first answer in process, so that it equals its replays.
func (m *Method[Req, Res]) conclude(ctx context.Context, d *declaration, info CallInfo, body []byte, err error) (Res, error) {
	reportCallInfo(ctx, info)
	if err != nil {
		return *new(Res), err
	}
	res, err := m.codec().DecodeResult(body)
	if err != nil {
		return *new(Res), &callError{method: d, key: info.Key, cause: fmt.Errorf("the reply can't be decoded: %w", err)}
	}
	return res, nil
}

// keyOf returns the key that the caller named for this call, if it named one.
func (m *Method[Req, Res]) keyOf(ctx context.Context, d *declaration, req Req) (key string, named bool, err error) {
	if d.dedupe.Mode == ModeNone {
		return "", false, nil
	}
	var refusal *Problem
	if m.Key != nil {
		key, named = m.Key(req), true
	} else {
		key, named, refusal = keyInContext(ctx)
	}
	if refusal = cmp.Or(checkNestedCall(ctx, named), refusal); refusal != nil {
		return "", false, refuseLocally(d, key, named, refusal)
	}
	return key, named, nil
}

func nameOf[T ~int](value T, names ...string) string {
	if value < 0 || int(value) >= len(names) {
		return strconv.Itoa(int(value))
	}
	return names[value]
}
