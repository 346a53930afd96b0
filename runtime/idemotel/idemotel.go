// Package idemotel reports what clients, servers, workers and stores do to OpenTelemetry:
// a span for each call, attempt, served request, step and recovered run, trace context
// across the wire and through outboxes, and metrics.
//
// Keys are on spans only. Arguments, results and the text of errors, which may
// quote them, are reported nowhere.
package idemotel

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/idemgen/idemgen/runtime/idem"
)

const scopeName = "github.com/idemgen/idemgen/runtime/idemotel"

// An Option configures [NewObserver] or [WatchWaiting].
type Option func(*config)

type config struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
}

// WithTracerProvider replaces the global tracer provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithMeterProvider replaces the global meter provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithPropagator sets how trace context crosses the wire. The default is the
// global propagator, or W3C Trace Context while none is set.
func WithPropagator(propagator propagation.TextMapPropagator) Option {
	return func(c *config) { c.propagator = propagator }
}

func configure(opts []Option) config {
	c := config{tracers: otel.GetTracerProvider(), meters: otel.GetMeterProvider()}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// NewObserver returns an observer for [idem.WithObserver], and for the options of that name
// that stores and workers have. Any number of them may share it, except that workers on
// different databases need one each, since its gauges report the latest survey of one database.
func NewObserver(opts ...Option) (idem.Observer, error) {
	c := configure(opts)
	metrics, err := newMetrics(c.meters.Meter(scopeName))
	if err != nil {
		return nil, fmt.Errorf("idemotel: %w", err)
	}
	return &observer{tracing{c.tracers.Tracer(scopeName), c.propagator}, metrics}, nil
}

type observer struct {
	tracing tracing
	metrics *metrics
}

func (o *observer) Observe(ctx context.Context, activity idem.Activity) (context.Context, func(idem.Ending)) {
	ctx, endSpan := o.tracing.start(ctx, activity)
	ctx, count := o.metrics.start(ctx, activity)
	return ctx, func(ending idem.Ending) {
		count(ending)
		endSpan(ending)
	}
}
