// Package purge removes expired records in small batches, for the stores.
package purge

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

// DefaultInterval is the pause between background purges.
const DefaultInterval = 10 * time.Second

// BatchSize is small so that no batch holds locks for long.
const BatchSize = 500

// A Batch removes up to limit expired records and says how many it removed.
type Batch func(ctx context.Context, limit int) (int64, error)

// Config is what a store's options say about purging.
type Config struct {
	Interval time.Duration // no background purge unless positive
	Logger   *slog.Logger
	Observer idem.Observer
}

// A Purger runs a store's batches.
type Purger struct {
	batch  Batch
	config Config
	cancel context.CancelFunc
	done   chan struct{}
}

// Start returns a Purger that works in the background until Stop.
func Start(batch Batch, config Config) *Purger {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Purger{batch: batch, config: config, cancel: cancel, done: make(chan struct{})}
	go p.loop(ctx)
	return p
}

// Stop ends the background purge and waits for it. It may be called twice.
func (p *Purger) Stop() {
	p.cancel()
	<-p.done
}

// Purge runs batches until one is not full, so it keeps up at any rate of calls.
func (p *Purger) Purge(ctx context.Context) (total int64, err error) {
	if p.config.Observer != nil {
		var end func(idem.Ending)
		ctx, end = p.config.Observer.Observe(ctx, idem.Activity{Kind: idem.ActivityPurge})
		defer func() { end(idem.Ending{Err: err, Purged: total}) }()
	}
	for ctx.Err() == nil {
		removed, err := p.batch(ctx, BatchSize)
		total += removed
		if err != nil || removed < BatchSize {
			return total, err
		}
	}
	return total, ctx.Err()
}

func (p *Purger) loop(ctx context.Context) {
	defer close(p.done)
	if p.config.Interval <= 0 {
		return
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.config.Interval):
		}
		if _, err := p.Purge(ctx); err != nil && ctx.Err() == nil {
			cmp.Or(p.config.Logger, slog.Default()).WarnContext(ctx, "idem: purge failed", "error", err)
		}
	}
}
