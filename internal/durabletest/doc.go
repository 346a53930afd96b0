// Package durabletest is the conformance suite for steps and outboxes. Each test runs on
// memstore and on every SQL store. Rules that don't depend on the store are tested in package durable.
package durabletest
