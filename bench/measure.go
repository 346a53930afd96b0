package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A workload gives each caller its function for making one call.
type workload func() (call func())

// A trial runs one round, and returns a rate per second.
type trial func() float64

func throughput(callers int, work workload) trial {
	return func() float64 {
		var calls atomic.Int64
		var wg sync.WaitGroup
		start := time.Now()
		for range callers {
			wg.Go(func() {
				for call := work(); time.Since(start) < *roundLength; calls.Add(1) {
					call()
				}
			})
		}
		wg.Wait()
		return float64(calls.Load()) / time.Since(start).Seconds()
	}
}

func rateOf(calls int, call func()) float64 {
	start := time.Now()
	for range calls {
		call()
	}
	return float64(calls) / time.Since(start).Seconds()
}

// inParallel makes so many calls, eight at a time.
func inParallel(calls int, call func()) {
	var started atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for started.Add(1) <= int64(calls) {
				call()
			}
		})
	}
	wg.Wait()
}

// A series has one figure per round.
type series []float64

// interleave runs the trials in a new order each round, after one round to warm
// up, so that the machine's drift falls on all alike.
func interleave(trials ...trial) []series {
	results := make([]series, len(trials))
	for round := range *rounds + 1 {
		for _, i := range rand.Perm(len(trials)) {
			if rate := trials[i](); round > 0 {
				results[i] = append(results[i], rate)
			}
		}
	}
	return results
}

func (s series) over(base series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / base[i]
	}
	return ratios
}

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s series) median() float64 { return s.quantile(0.5) }
func (s series) rate() string    { return fmt.Sprintf("%.0f", s.median()) }

func (s series) String() string {
	return fmt.Sprintf("%.2f (%.2f–%.2f)", s.median(), s.quantile(0.25), s.quantile(0.75))
}

// perCall returns how much each counter rises with one call, once caches are warm.
func perCall(work workload, counters ...func() int) []string {
	const calls = 500
	call := work()
	rateOf(20, call)
	before, rises := make([]int, len(counters)), make([]string, len(counters))
	for i, count := range counters {
		before[i] = count()
	}
	rateOf(calls, call)
	for i, count := range slices.Backward(counters) {
		rises[i] = fmt.Sprintf("%.0f", float64(count()-before[i])/calls)
	}
	return rises
}

func memory() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func allocations() int { return int(memory().Mallocs) }

func header(columns ...string) {
	fmt.Println()
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
