package idemgrpc_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemgrpc/internal/bankpb"
	"github.com/idemgen/idemgen/runtime/idemotel"
)

func TestATraceCrossesGRPC(t *testing.T) {
	observer, err := idemotel.NewObserver()
	check(t, err)
	sent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	bank := startBankWith(t, func(ctx context.Context, _ int64) error {
		if got := trace.SpanContextFromContext(ctx); !got.Equal(sent.WithRemote(true)) {
			t.Errorf("the handler runs in %+v", got)
		}
		return nil
	}, idem.WithObserver(observer))
	client := bank.stockClient(t, grpc.WithUnaryInterceptor(newInterceptor(t, idem.WithObserver(observer)).Intercept))
	_, err = client.Transfer(trace.ContextWithSpanContext(t.Context(), sent), &bankpb.Order{})
	check(t, err)
	bank.want(t, 1, 1)
}
