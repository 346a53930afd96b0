package fleettest

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
)

// A provider is what every handler calls. It notes each run, and lets it succeed
// unless the test has said otherwise.
type provider struct {
	mu     sync.Mutex
	serial int
	steps  map[string][]string                // the step key of each run, by the call's key
	next   map[string]func(*http.Request) int // gives the status for a key's next run
}

func newProvider() *provider {
	return &provider{steps: map[string][]string{}, next: map[string]func(*http.Request) int{}}
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := r.FormValue("key")
	p.mu.Lock()
	p.serial++
	run, status := p.serial, p.next[key]
	p.steps[key] = append(p.steps[key], r.FormValue("step"))
	delete(p.next, key)
	p.mu.Unlock()

	if status != nil {
		w.WriteHeader(status(r))
	}
	fmt.Fprint(w, run)
}

// runs returns the step key of each run for a key.
func (p *provider) runs(key string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.steps[key])
}

func (p *provider) onNextRun(key string, status func(*http.Request) int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next[key] = status
}

// answer makes the key's next run get a status.
func (p *provider) answer(key string, status int) {
	p.onNextRun(key, func(*http.Request) int { return status })
}

// hold makes the key's next run wait until release is called, or its server is gone.
func (p *provider) hold(key string) (entered <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	p.onNextRun(key, func(r *http.Request) int {
		close(arrived)
		select {
		case <-released:
		case <-r.Context().Done():
		}
		return http.StatusOK
	})
	return arrived, func() { close(released) }
}
