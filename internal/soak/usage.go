//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"time"
)

// A usage is what a process holds when it is at rest.
type usage struct {
	Goroutines int
	Files      int // open ones, connections included
	HeapKiB    int
}

// slack allows for pools that happen to be fuller, and no more: whatever leaks
// with each call, or with each fault, passes it in a long run.
var slack = usage{Goroutines: 2 * poolSize, Files: 3 * poolSize, HeapKiB: 1024}

func ownUsage() usage {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, _ := os.ReadDir("/dev/fd")
	return usage{runtime.NumGoroutine(), len(files), int(memory.HeapAlloc >> 10)}
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d connections and files, %d KiB of heap", u.Goroutines, u.Files, u.HeapKiB)
}

func (u usage) exceeds(first usage) bool {
	return u.Goroutines > first.Goroutines+slack.Goroutines || u.Files > first.Files+slack.Files || u.HeapKiB > first.HeapKiB+slack.HeapKiB
}

// A reading is the usage of the server that is never killed, and of the clients.
type reading struct{ server, clients usage }

func (r reading) exceeds(first reading) bool {
	return r.server.exceeds(first.server) || r.clients.exceeds(first.clients)
}

// readAtRest gives requests whose callers have left some time to end.
func (c *cluster) readAtRest(ctx context.Context, first *reading) (r reading, err error) {
	for range 60 {
		c.http.CloseIdleConnections()
		pause(ctx, 500*time.Millisecond)
		if r, err = c.read(ctx); err != nil || first == nil || !r.exceeds(*first) {
			return r, err
		}
	}
	return r, fmt.Errorf("usage has grown: the server's from %s to %s, and the clients' from %s to %s", first.server, r.server, first.clients, r.clients)
}

func (c *cluster) read(ctx context.Context) (r reading, _ error) {
	if c.proxy != nil {
		// The proxy runs in this process, and is no part of the clients. Workers soon connect to it again.
		c.proxy.Cut()
		pause(ctx, 5*time.Millisecond)
	}
	r.clients = ownUsage()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.servers[0].Load().url+"/usage", nil)
	if err != nil {
		return r, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&r.server)
	return r, err
}
