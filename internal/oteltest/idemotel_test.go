package oteltest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/idemotel"
	"github.com/idemgen/idemgen/runtime/retry"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var pay = &idem.Method[string, string]{Service: "Bank", Name: "Pay", Retry: retry.Policy{Backoff: time.Millisecond}}

type observed struct {
	idem.Observer
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
	store   *memstore.Store
	server  *idem.Server
}

func observe(t *testing.T, handler func(context.Context, string) (string, error), opts ...idemotel.Option) *observed {
	t.Helper()
	o := &observed{spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
	var observerErr, serverErr error
	o.Observer, observerErr = idemotel.NewObserver(append(opts,
		idemotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(o.spans))),
		idemotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(o.metrics))))...)
	o.store = memstore.New(memstore.WithPurgeInterval(0), memstore.WithObserver(o))
	o.server, serverErr = idem.NewServer(o.store, idem.Unscoped, []idem.Handler{pay.Handler(handler)},
		idem.WithObserver(o), idem.WithLogger(slog.New(slog.DiscardHandler)))
	if err := errors.Join(observerErr, serverErr); err != nil {
		t.Fatal(err)
	}
	return o
}

func (o *observed) clientOverHTTP(t *testing.T) *idem.Client {
	listener := httptest.NewServer(idemhttp.NewHandler(o.server))
	t.Cleanup(listener.Close)
	return idem.NewClient(idemhttp.NewTransport(listener.URL), idem.WithObserver(o))
}

func echo(_ context.Context, text string) (string, error) { return text, nil }

func TestOneTraceCrossesTheWire(t *testing.T) {
	var runs atomic.Int64
	var inHandler atomic.Value
	o := observe(t, func(ctx context.Context, card string) (string, error) {
		inHandler.Store(trace.SpanContextFromContext(ctx).SpanID())
		if runs.Add(1) == 1 {
			return "", errors.New("can't reach " + card)
		}
		return "", idem.Fail("declined", card+" is declined")
	})
	if _, err := pay.Call(idem.ContextWithKey(t.Context(), "k"), o.clientOverHTTP(t), "card 4242"); idem.CodeOf(err) != "declined" {
		t.Fatal(err)
	}

	spans := o.spans.Ended()
	want := []struct {
		name, attribute string
		parent          int
		kind            trace.SpanKind
		status          codes.Code
	}{
		{"Bank/Pay serve", "idem.code=internal", 1, trace.SpanKindServer, codes.Error},
		{"Bank/Pay attempt", "idem.attempt=1", 4, trace.SpanKindClient, codes.Error},
		{"Bank/Pay serve", "idem.executed=true", 3, trace.SpanKindServer, codes.Unset},
		{"Bank/Pay attempt", "idem.attempt=2", 4, trace.SpanKindClient, codes.Error},
		{"Bank/Pay", "idem.outcome=failed", -1, trace.SpanKindInternal, codes.Error},
	}
	if len(spans) != len(want) {
		t.Fatalf("got %d spans", len(spans))
	}
	for i, span := range spans {
		w, attributes := want[i], encode(attribute.NewSet(span.Attributes()...))
		if span.Name() != w.name || span.SpanKind() != w.kind || span.Status().Code != w.status ||
			!strings.Contains(attributes, w.attribute) || !strings.Contains(attributes, "idem.key=k") {
			t.Errorf("span %d is %s, %s, %v, %s; want %+v", i, span.Name(), span.SpanKind(), span.Status(), attributes, w)
		}
		if w.parent >= 0 && span.Parent().SpanID() != spans[w.parent].SpanContext().SpanID() {
			t.Errorf("span %d is no child of span %d", i, w.parent)
		}
		if all := fmt.Sprint(attributes, span.Status(), span.Events()); strings.Contains(all, "card") {
			t.Errorf("span %d quotes the payload: %s", i, all)
		}
	}
	if inHandler.Load() != spans[2].SpanContext().SpanID() {
		t.Error("the handler does not run in the server's span")
	}
}

func TestSpansOfACallWithinOneProcess(t *testing.T) {
	o := observe(t, echo)
	if _, err := pay.Call(t.Context(), idem.NewClient(o.server, idem.WithObserver(o)), ""); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, span := range o.spans.Started() {
		names = append(names, span.Name())
	}
	if want := []string{"Bank/Pay", "Bank/Pay attempt", "Bank/Pay serve"}; !slices.Equal(names, want) {
		t.Errorf("the spans are %q, want %q", names, want)
	}
}

func encode(attributes attribute.Set) string { return attributes.Encoded(attribute.DefaultEncoder()) }

func TestAPropagatorCanBeChosen(t *testing.T) {
	o := observe(t, echo, idemotel.WithPropagator(propagation.Baggage{}))
	if _, err := pay.Call(t.Context(), o.clientOverHTTP(t), ""); err != nil || o.spans.Ended()[0].Parent().IsValid() {
		t.Errorf("got %v, and the server's parent %v", err, o.spans.Ended()[0].Parent())
	}
}

func TestAServerReadsLowerCaseNamesAndTamesABadKey(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	o := observe(t, echo)
	_, _ = o.server.RoundTrip(t.Context(), idem.Request{
		Service: "Bank", Method: "Pay", Key: strings.Repeat("ø", 1000),
		Header: map[string][]string{"traceparent": {"00-" + traceID + "-b7ad6b7169203331-01"}},
	})
	span := o.spans.Ended()[0]
	attributes := attribute.NewSet(span.Attributes()...)
	key, _ := attributes.Value("idem.key")
	if span.Parent().TraceID().String() != traceID || len(key.AsString()) != 255 || !utf8.ValidString(key.AsString()) {
		t.Errorf("got parent %v and key %q", span.Parent(), key.AsString())
	}
}

func TestAServersSpanHasAKeyFromTheRequest(t *testing.T) {
	o := observe(t, echo)
	keyed := &idem.Method[string, string]{Service: "Bank", Name: "Refund", Key: func(order string) string { return order }}
	server, err := idem.NewServer(o.store, idem.Unscoped, []idem.Handler{keyed.Handler(echo)}, idem.WithObserver(o))
	if err != nil {
		t.Fatal(err)
	}
	for i, header := range []string{"", "ignored"} {
		_, _ = server.RoundTrip(t.Context(), idem.Request{Service: "Bank", Method: "Refund", Key: header, Body: []byte(`"order-7"`)})
		attributes := attribute.NewSet(o.spans.Ended()[i].Attributes()...)
		if key, _ := attributes.Value("idem.key"); key.AsString() != "order-7" {
			t.Errorf("with the header %q, the span has %s", header, encode(attributes))
		}
	}
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := observe(t, func(_ context.Context, text string) (string, error) {
			switch text {
			case "slow":
				time.Sleep(2500 * time.Millisecond) // three polls, a second apart
			case "broken":
				return "", errors.New("broken")
			case "refused":
				return "", idem.Fail("secret_code", "no")
			}
			return text, nil
		})
		client := idem.NewClient(o.server, idem.WithObserver(o), idem.WithBudget(retry.NewBudget(2, 1)))
		call := func(key, text string) { _, _ = pay.Call(idem.ContextWithKey(t.Context(), "secret "+key), client, text) }
		go call("a", "slow")
		synctest.Wait()
		call("a", "slow")
		call("a", "other")
		call("b", "refused")
		call("c", "broken")
		_, _ = pay.Lookup(t.Context(), client, "secret d")
		time.Sleep(25 * time.Hour)
		if _, err := o.store.Purge(t.Context()); err != nil {
			t.Fatal(err)
		}

		want := map[string]int64{
			"idem.server.executed": 5, "idem.server.replayed": 1, "idem.server.in_progress": 3, "idem.server.reused": 1,
			"idem.client.unknown": 2, "idem.client.retries": 2, "idem.client.budget_exhausted": 1, "idem.store.purged": 2,
			"idem.client.duration": 6, "idem.server.duration": 11,
		}
		got, labels := o.collect(t)
		if !maps.Equal(got, want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
		if strings.Contains(fmt.Sprint(labels), "secret") ||
			!slices.Contains(labels, "idem.answer=failure,idem.method=Pay,idem.op=call,idem.service=Bank") {
			t.Errorf("the labels are %q", labels)
		}
	})
}

// collect returns each counter's sum and each histogram's count, and all sets of labels.
func (o *observed) collect(t *testing.T) (totals map[string]int64, labels []string) {
	var collected metricdata.ResourceMetrics
	if err := o.metrics.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	totals = map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				totals[m.Name] += point.Value
				labels = append(labels, encode(point.Attributes))
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				totals[m.Name] += int64(point.Count)
				labels = append(labels, encode(point.Attributes))
			}
		}
	}
	return totals, labels
}
