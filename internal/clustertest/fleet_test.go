//go:build cluster

package clustertest

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
)

const (
	keysPerPhase = 300
	keysAtOnce   = 6
)

// A fleet is application processes that share a database.
type fleet struct {
	t       *testing.T
	clients []*idem.Client
	methods []*method
	journal string
	ledgers []*sql.DB // the same ledger, as each node has it; none on Redis
	calls   []*call

	mu sync.Mutex // for the calls' fields
}

// A call is one key, and all that anyone was told about it.
type call struct {
	method  *method
	key     string
	account int

	answers  map[string]bool // receipts, or a final error's code
	unknowns int
}

// startFleet starts all processes at once, so that their migrations race too.
func startFleet(t *testing.T, ledgers []*sql.DB, targets ...target) *fleet {
	f := &fleet{t: t, methods: []*method{notify}, journal: filepath.Join(t.TempDir(), "journal"), ledgers: ledgers}
	if len(ledgers) > 0 {
		createLedger(t, ledgers[0])
		f.methods = append(f.methods, deposit)
	}
	var starting []func() *idem.Client
	for _, target := range targets {
		starting = append(starting, startApplication(t, applicationConfig{target, f.journal}))
	}
	for _, connect := range starting {
		f.clients = append(f.clients, connect())
	}
	return f
}

// exercise is exerciseThrough the kill and restart of a server.
func (f *fleet) exercise(victim *testdb.Server) (unserved int) {
	return f.exerciseThrough(victim.Kill, func() { testdb.Check(f.t, victim.Restart(f.t.Context())) })
}

// exerciseThrough runs the whole scenario. Every key goes to all applications at once:
// in calm, then against Resolve, and then through a fault. It returns how many keys
// that were sent well after the fault got no answer until the repair.
func (f *fleet) exerciseThrough(fault, repair func()) (unserved int) {
	calm := f.phase(f.send, nil)
	if unknown := count(calm, func(c *call) bool { return c.unknowns > 0 }); unknown > 0 {
		f.t.Errorf("with nothing broken, %d calls met an error", unknown)
	}
	raced := f.phase(func(c *call, application int) {
		if application == c.account%len(f.clients) {
			f.note(c)(c.method.Resolve(f.t.Context(), f.clients[application], c.key))
		} else {
			f.send(c, application)
		}
	}, nil)
	aborted := count(raced, func(c *call) bool { return c.answers["aborted"] })
	if aborted == 0 || aborted == len(raced) {
		f.t.Errorf("Resolve won %d of %d races, so only one order was tested", aborted, len(raced))
	}

	stormy := f.phase(f.send, fault)
	hit := count(stormy, func(c *call) bool { return c.unknowns > 0 })
	if hit == 0 {
		f.t.Error("no call noticed the fault")
	}
	unserved = count(stormy[keysPerPhase/2:], func(c *call) bool { return len(c.answers) == 0 })
	repair()

	f.forEach(f.calls, f.sendUntilAnswered)
	reruns := f.audit()
	f.t.Logf("%d keys, each sent to %d applications at once; Resolve won %d of %d races; %d keys met the fault; "+
		"%d of the last %d waited for the repair; %d leases ran again; %d transactions ran again",
		len(f.calls), len(f.clients), aborted, len(raced), hit, unserved, keysPerPhase/2, reruns[notify], reruns[deposit])
	return unserved
}

// phase makes new calls. A third of the way through, it starts the fault.
func (f *fleet) phase(attempt func(c *call, application int), fault func()) []*call {
	calls := make([]*call, keysPerPhase)
	for i := range calls {
		calls[i] = &call{method: f.methods[i%len(f.methods)], key: idem.NewKey(), account: i / 2 % accounts, answers: map[string]bool{}}
	}
	f.forEach(calls, func(c *call, application int) {
		if fault != nil && c == calls[keysPerPhase/3] && application == 0 {
			fault()
		}
		attempt(c, application)
	})
	f.calls = append(f.calls, calls...)
	return calls
}

func (f *fleet) forEach(calls []*call, attempt func(c *call, application int)) {
	var group errgroup.Group
	group.SetLimit(keysAtOnce)
	for _, c := range calls {
		group.Go(func() error {
			var attempts sync.WaitGroup
			for application := range f.clients {
				attempts.Go(func() { attempt(c, application) })
			}
			attempts.Wait()
			return nil
		})
	}
	_ = group.Wait()
}

func (f *fleet) send(c *call, application int) { f.try(c, application) }

func (f *fleet) try(c *call, application int) (answered bool) {
	return f.note(c)(c.method.Call(idem.ContextWithKey(f.t.Context(), c.key), f.clients[application], c.account))
}

func (f *fleet) sendUntilAnswered(c *call, application int) {
	for deadline := time.Now().Add(patience); !f.try(c, application) && !f.t.Failed(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Errorf("%s is stuck at application %d", c.key, application)
		}
	}
}

// note returns a function that records what a caller was told.
func (f *fleet) note(c *call) func(receipt string, err error) (answered bool) {
	return func(receipt string, err error) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		switch {
		case err == nil:
			c.answers[receipt] = true
		case errors.Is(err, idem.ErrAborted):
			c.answers["aborted"] = true
		case idem.Retryable(err):
			c.unknowns++
			return false
		default:
			f.t.Errorf("unexpected answer: %v", err)
		}
		return true
	}
}

// audit compares the answers with the effects that exist. It returns how many
// keys had their handler run more than once.
func (f *fleet) audit() map[*method]int {
	lines, err := os.ReadFile(f.journal)
	testdb.Check(f.t, err)
	journal := map[string][]string{}
	for line := range strings.Lines(string(lines)) {
		key, receipt, _ := strings.Cut(strings.TrimSpace(line), " ")
		journal[key] = append(journal[key], receipt)
	}
	effects := map[*method][]map[string][]string{notify: {journal}}
	for _, db := range f.ledgers {
		effects[deposit] = append(effects[deposit], readLedger(f.t, db))
	}

	reruns := map[*method]int{}
	for _, c := range f.calls {
		if len(journal[c.key]) > 1 {
			reruns[c.method]++
		}
		for _, existing := range effects[c.method] {
			receipts := existing[c.key]
			// A lease runs again only after an attempt that could not record its answer.
			if c.method == notify && len(receipts) > 1 && len(receipts) <= 1+c.unknowns {
				receipts = slices.DeleteFunc(slices.Clone(receipts), func(receipt string) bool { return !c.answers[receipt] })
			}
			agree := len(receipts) == 1 && c.answers[receipts[0]] || len(existing[c.key]) == 0 && c.answers["aborted"]
			if len(c.answers) != 1 || !agree {
				f.t.Errorf("%s of %s has the answers %v and the effects %q", c.method.Name, c.key, c.answers, existing[c.key])
			}
		}
	}
	return reruns
}

func count(calls []*call, matches func(*call) bool) (n int) {
	for _, c := range calls {
		if matches(c) {
			n++
		}
	}
	return n
}
