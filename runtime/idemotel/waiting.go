package idemotel

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/waiting"
)

// WatchWaiting keeps the gauge idem.calls.waiting until ctx ends, and then returns nil. The
// gauge counts a store's calls that need a person, by status, as the page of package idemadmin does.
//
// Each count reads the whole store, so choose an interval of minutes; one process that watches
// is enough. While counting fails, the gauge has no value, and the error goes to [otel.Handle].
func WatchWaiting(ctx context.Context, store idem.Store, interval time.Duration, opts ...Option) error {
	if store == nil || interval <= 0 {
		return fmt.Errorf("idemotel: WatchWaiting needs a store and a positive interval, and has %T and %s", store, interval)
	}
	meter := configure(opts).meters.Meter(scopeName)
	gauge, err := meter.Int64ObservableGauge("idem.calls.waiting", metric.WithUnit("{call}"), metric.WithDescription("Calls that need a person"))
	if err != nil {
		return fmt.Errorf("idemotel: %w", err)
	}
	var latest atomic.Pointer[waiting.Page]
	registration, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		if page := latest.Load(); page != nil {
			for _, status := range waiting.Statuses() {
				observer.ObserveInt64(gauge, page.Counts[status], metric.WithAttributes(attribute.String("idem.status", status)))
			}
		}
		return nil
	}, gauge)
	if err != nil {
		return fmt.Errorf("idemotel: %w", err)
	}
	for ctx.Err() == nil {
		// A count that hangs must not leave the last one standing for ever.
		counting, cancel := context.WithTimeout(ctx, max(interval, time.Minute))
		page, err := waiting.Survey(counting, store, waiting.Query{})
		if cancel(); err == nil {
			latest.Store(&page)
		} else if ctx.Err() == nil {
			latest.Store(nil)
			otel.Handle(fmt.Errorf("idemotel: count the calls that need a person: %w", err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
	return registration.Unregister()
}
