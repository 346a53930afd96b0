// Package oteltest tests idemotel with the OpenTelemetry SDK, which idemotel
// itself does not need.
package oteltest
