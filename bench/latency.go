package main

import (
	"fmt"
	"sync"
	"time"
)

// A latencyMeter keeps the time that each call of a workload takes, in milliseconds.
type latencyMeter struct {
	mu    sync.Mutex
	times series
}

func (m *latencyMeter) watch(work workload) workload {
	return func() func() {
		call := work()
		return func() {
			start := time.Now()
			call()
			taken := time.Since(start)
			m.mu.Lock()
			defer m.mu.Unlock()
			m.times = append(m.times, 1e3*taken.Seconds())
		}
	}
}

// String gives the 99th percentile.
func (m *latencyMeter) String() string { return fmt.Sprintf("%.1f", m.times.quantile(0.99)) }
