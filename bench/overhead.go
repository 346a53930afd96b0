package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/snowflake"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

// callsPerRound is for work so quick that reading the clock would distort it.
const callsPerRound = 20_000

// wrapperAlone makes the keys beforehand, as that is the caller's work.
func wrapperAlone() func() {
	server := must(NewLedgerServer(ledgerFunc(noWork), memstore.New(memstore.WithPurgeInterval(0)), idem.Unscoped))
	contexts, entry := make([]context.Context, callsPerRound), randomEntry()
	for i := range contexts {
		contexts[i] = idem.ContextWithKey(background, idem.NewKey())
	}
	return func() {
		must(server.Post(contexts[0], entry))
		contexts = contexts[1:]
	}
}

func jsonBothWays() func() {
	entry := randomEntry()
	return func() { check(json.Unmarshal(must(json.Marshal(entry)), new(Entry))) }
}

func counted(calls int, work workload) trial {
	return func() float64 {
		call := work()
		runtime.GC()
		return rateOf(calls, call)
	}
}

func measureWrapper() {
	workloads := []workload{jsonBothWays, wrapperAlone}
	rates := interleave(counted(callsPerRound, workloads[0]), counted(callsPerRound, workloads[1]))
	header("", "Microseconds", "Times the JSON", "Allocations")
	for i, name := range []string{"json.Marshal and Unmarshal", "the wrapper with memstore"} {
		row(name, fmt.Sprintf("%.1f", 1e6/rates[i].median()), rates[0].over(rates[i]).String(), perCall(workloads[i], allocations)[0])
	}
}

// measurePayload echoes a list through client and server, so that the request
// is encoded, decoded and fingerprinted, and the reply is recorded.
func measurePayload() {
	type batch struct{ Entries []Entry }
	echo := &idem.Method[batch, batch]{Service: "Ledger", Name: "Echo"}
	echoing := func(kilobytes int) workload {
		entry := randomEntry()
		entry.Memo = strings.Repeat("m", 500-len(must(json.Marshal(entry)))+len(entry.Memo))
		request := batch{slices.Repeat([]Entry{entry}, 2*kilobytes)}
		return func() func() {
			client := idem.NewClient(must(idem.NewServer(memstore.New(memstore.WithPurgeInterval(0)), idem.Unscoped, []idem.Handler{
				echo.Handler(func(_ context.Context, b batch) (batch, error) { return b, nil }),
			})))
			return func() { must(echo.Call(background, client, request)) }
		}
	}
	sizes := []int{100, 1000}
	rates := interleave(counted(50, echoing(sizes[0])), counted(5, echoing(sizes[1])))
	header("Payload", "Milliseconds", "Times the first", "KB allocated")
	for i, size := range sizes {
		call, before := echoing(size)(), memory().TotalAlloc
		rateOf(20, call)
		row(fmt.Sprint(size, " KB"), fmt.Sprintf("%.1f", 1e3/rates[i].median()), rates[0].over(rates[i]).String(),
			fmt.Sprint((memory().TotalAlloc-before)/20/1000))
	}
}

func measureSnowflake() {
	next := func() func() {
		generator := must(snowflake.New(0, 0))
		return func() { must(generator.Next()) }
	}
	// Long enough that the one millisecond it may borrow does not show.
	rates := interleave(counted(1<<21, next))
	header("IDs per millisecond", "Allocations")
	row(fmt.Sprintf("%.0f", rates[0].median()/1000), perCall(next, allocations)[0])
}
