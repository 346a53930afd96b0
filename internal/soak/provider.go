//go:build unix

package main

// The provider of orders is a file to which each request adds a line. Of the lines with one
// key only the first counts, so it dedupes as a real one does, and no fault can make it forget.

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"
)

// providerLatency keeps orders between their steps for long enough that every kill finds some there.
const providerLatency = 20 * time.Millisecond

// askProvider returns a Call step that may fail after its effect. A provider gives the same
// answer whenever it is asked about a key, so which cards it declines is not left to chance.
func askProvider(call int64, kind eventKind) func(ctx context.Context, key string) (struct{}, error) {
	return func(ctx context.Context, key string) (struct{}, error) {
		if kind == charged && call%10 == 0 {
			return struct{}{}, errDeclined
		}
		pause(ctx, rand.N(providerLatency))
		err := appendLine(os.Getenv(chargesVariable), key, kind, call)
		pause(ctx, rand.N(providerLatency))
		return struct{}{}, errors.Join(err, ctx.Err(), mishap())
	}
}

func appendLine(path string, words ...any) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, words...)
	return errors.Join(err, file.Close())
}

func readCharges(path string) (events []event, _ error) {
	lines, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(lines)) {
		var key string
		var e event
		if _, err := fmt.Sscan(line, &key, &e.kind, &e.subject); err != nil {
			return nil, err
		}
		if !seen[key] {
			seen[key], events = true, append(events, e)
		}
	}
	return events, nil
}
