package idemgrpc_test

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemgrpc"
	"github.com/idemgen/idemgen/runtime/idemgrpc/internal/bankpb"
	"github.com/idemgen/idemgen/runtime/retry"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var testMethods = []idemgrpc.Method{
	{Name: bankpb.Bank_Payout_FullMethodName, Dedupe: idem.Dedupe{Mode: idem.ModeLease}},
	{Name: "idemgen.test.Bank"},
}

var quickRetries = idem.WithRetry(retry.Policy{Attempts: 3, Backoff: time.Millisecond, MaxBackoff: 5 * time.Millisecond})

// A behaviour is what every method of a testBank does on the given run, counted from 1.
type behaviour func(ctx context.Context, run int64) error

func succeed(context.Context, int64) error { return nil }

func failWith(err error) behaviour { return func(context.Context, int64) error { return err } }

// A testBank is a real gRPC server on loopback.
type testBank struct {
	bankpb.UnimplementedBankServer
	behave        behaviour
	store         *memstore.Store
	server        *grpc.Server
	dedupe        *idemgrpc.Server
	address       string
	options       []idem.ServerOption
	runs, effects atomic.Int64
}

func (b *testBank) Transfer(ctx context.Context, _ *bankpb.Order) (*bankpb.Receipt, error) {
	run := b.runs.Add(1)
	if err := b.store.OnCommit(ctx, func() { b.effects.Add(1) }); err != nil {
		return nil, err
	}
	return &bankpb.Receipt{Number: run, State: &bankpb.Receipt_Settled{Settled: false}}, b.behave(ctx, run)
}

func (b *testBank) Payout(ctx context.Context, order *bankpb.Order) (*bankpb.Receipt, error) {
	return b.Transfer(ctx, order)
}

func (b *testBank) Quote(ctx context.Context, order *bankpb.Order) (*bankpb.Receipt, error) {
	return b.Transfer(ctx, order)
}

func tenantOf(ctx context.Context) (string, error) {
	if tenants := metadata.ValueFromIncomingContext(ctx, "tenant"); len(tenants) > 0 {
		return tenants[0], nil
	}
	return "", nil
}

func startBank(t *testing.T, methods []idemgrpc.Method, behave behaviour, before ...grpc.UnaryServerInterceptor) *testBank {
	t.Helper()
	b := &testBank{behave: behave, store: memstore.New(memstore.WithPurgeInterval(0))}
	return b.serve(t, b.store, b, methods, before...)
}

func startBankWith(t *testing.T, behave behaviour, options ...idem.ServerOption) *testBank {
	t.Helper()
	b := &testBank{behave: behave, store: memstore.New(memstore.WithPurgeInterval(0)), options: options}
	return b.serve(t, b.store, b, testMethods)
}

func (b *testBank) serve(t *testing.T, store idem.Store, bank bankpb.BankServer, methods []idemgrpc.Method, before ...grpc.UnaryServerInterceptor) *testBank {
	t.Helper()
	dedupe, err := idemgrpc.NewServer(store, tenantOf, methods, append(b.options, idem.WithLogger(slog.New(slog.DiscardHandler)))...)
	check(t, err)
	b.dedupe = dedupe
	b.server = grpc.NewServer(grpc.ChainUnaryInterceptor(append(before, dedupe.Intercept)...))
	bankpb.RegisterBankServer(b.server, bank)
	dedupe.RegisterQueries(b.server)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	b.address = listener.Addr().String()
	go func() { _ = b.server.Serve(listener) }()
	t.Cleanup(b.server.Stop)
	return b
}

func (b *testBank) dial(t *testing.T, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(b.address, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// stockClient knows nothing of idemgen.
func (b *testBank) stockClient(t *testing.T, opts ...grpc.DialOption) bankpb.BankClient {
	t.Helper()
	return bankpb.NewBankClient(b.dial(t, opts...))
}

func newInterceptor(t *testing.T, opts ...idem.ClientOption) *idemgrpc.Client {
	t.Helper()
	client, err := idemgrpc.NewClient(testMethods, append(opts, quickRetries)...)
	check(t, err)
	return client
}

func (b *testBank) client(t *testing.T, opts ...grpc.DialOption) bankpb.BankClient {
	t.Helper()
	return b.stockClient(t, append(opts, grpc.WithUnaryInterceptor(newInterceptor(t).Intercept))...)
}

func (b *testBank) want(t *testing.T, runs, effects int64) {
	t.Helper()
	if b.runs.Load() != runs || b.effects.Load() != effects {
		t.Errorf("got %d runs and %d effects, want %d and %d", b.runs.Load(), b.effects.Load(), runs, effects)
	}
}

// loseReplies is a proxy that fails after the first n requests have been served.
func loseReplies(n int64) grpc.UnaryServerInterceptor {
	var lost atomic.Int64
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		res, err := handler(ctx, req)
		if lost.Add(1) <= n {
			return nil, status.Error(codes.Unavailable, "upstream reset")
		}
		return res, err
	}
}

func withKey(ctx context.Context, key string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, idemgrpc.MetadataKey, key)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, code codes.Code, outcome idem.Outcome) {
	t.Helper()
	if status.Code(err) != code || idem.OutcomeOf(err) != outcome {
		t.Errorf("got %s and %s, want %s and %s: %v", status.Code(err), idem.OutcomeOf(err), code, outcome, err)
	}
}
