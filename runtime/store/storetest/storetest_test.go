package storetest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/runtime/store/storetest"
)

// A flaw makes a store wrong in one way.
type flaw struct {
	id      func(*idem.RecordID)
	claim   func(*idem.Claim)
	update  func(u *idem.Update, current idem.Record)
	commit  func(*idem.Commit)
	outside bool // effects bypass the transaction

	caughtBy []string
}

var flaws = map[string]flaw{
	"keys fold case": {
		id:       func(id *idem.RecordID) { id.Key = strings.ToLower(id.Key) },
		caughtBy: []string{"Store/IDsDifferByAnyByte", "tx/SimilarKeysAndScopesStayApart"},
	},
	"scope ignored": {
		id:       func(id *idem.RecordID) { id.Scope = "" },
		caughtBy: []string{"lease/AnotherScopeLearnsNothing"},
	},
	"window ignored": {
		claim:    func(c *idem.Claim) { c.NotAfter = time.Time{} },
		caughtBy: []string{"Store/InsertHonoursTheWindow", "TxStore/BeginHonoursTheWindow", "tx/PurgedKeyIsRefused"},
	},
	"purged early": {
		claim:    func(c *idem.Claim) { c.Keep -= 10 * time.Minute },
		caughtBy: []string{"Store/InsertKeepsTheFirstRecord", "tx/RecordOutlivesItsKey"},
	},
	"abort not kept": {
		claim: func(c *idem.Claim) {
			if c.State == idem.StateAnswered {
				c.ID.Method = "elsewhere"
			}
		},
		caughtBy: []string{"tx/ResolveRacesTheCall", "lease/ResolveAbortsAYoungKey"},
	},
	"no token check": {
		update:   func(u *idem.Update, current idem.Record) { u.IfToken = current.Token },
		caughtBy: []string{"Store/UpdateNeedsTokenAndState", "lease/StaleHolderCannotRecordOrRelease"},
	},
	"no state check": {
		update:   func(u *idem.Update, current idem.Record) { u.IfState = current.State },
		caughtBy: []string{"Store/UpdateNeedsTokenAndState"},
	},
	"reply cut at 64 KB": {
		commit:   func(c *idem.Commit) { c.Reply = c.Reply[:min(len(c.Reply), 1<<16)] },
		caughtBy: []string{"tx/RetryIsReplayed"},
	},
	"no savepoint": {
		commit:   func(c *idem.Commit) { c.Discard = false },
		caughtBy: []string{"TxStore/CommitWritesAllTogether", "tx/DeclaredErrorIsFinal"},
	},
	"effect committed apart": {
		outside:  true,
		caughtBy: []string{"TxStore/RollbackFreesTheID", "tx/HolderFailsUnderWaitingDuplicates"},
	},
}

func apply[T any](change func(*T), to *T) {
	if change != nil {
		change(to)
	}
}

type flawedStore struct {
	*memstore.Store
	flaw
}

func (s flawedStore) Insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	id := claim.ID
	apply(s.id, &claim.ID)
	apply(s.claim, &claim)
	record, err := s.Store.Insert(ctx, claim)
	record.ID = id
	return record, err
}

func (s flawedStore) Get(ctx context.Context, id idem.RecordID) (idem.Record, error) {
	stored := id
	apply(s.id, &stored)
	record, err := s.Store.Get(ctx, stored)
	record.ID = id
	return record, err
}

func (s flawedStore) Update(ctx context.Context, update idem.Update) (bool, error) {
	apply(s.id, &update.ID)
	if s.update != nil {
		current, _ := s.Store.Get(ctx, update.ID)
		s.update(&update, current)
	}
	return s.Store.Update(ctx, update)
}

func (s flawedStore) Begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	apply(s.id, &claim.ID)
	apply(s.claim, &claim)
	tx, record, err := s.Store.Begin(ctx, claim)
	if tx != nil {
		tx = flawedTx{tx, s.flaw}
	}
	return tx, record, err
}

type flawedTx struct {
	idem.Tx
	flaw
}

func (tx flawedTx) Context(ctx context.Context) context.Context {
	if tx.outside {
		return ctx
	}
	return tx.Tx.Context(ctx)
}

func (tx flawedTx) Commit(ctx context.Context, commit idem.Commit) error {
	apply(tx.commit, &commit)
	return tx.Tx.Commit(ctx, commit)
}

func (f flaw) open(*testing.T) storetest.Fixture {
	store := flawedStore{memstore.New(memstore.WithPurgeInterval(0)), f}
	var effects sync.Map
	counter := func(name string) *atomic.Int32 {
		n, _ := effects.LoadOrStore(name, new(atomic.Int32))
		return n.(*atomic.Int32)
	}
	return storetest.Fixture{
		Store: store, Purge: store.Purge,
		Write: func(ctx context.Context, name string) error {
			return store.OnCommit(ctx, func() { counter(name).Add(1) })
		},
		Count: func(_ context.Context, name string) (int, error) { return int(counter(name).Load()), nil },
	}
}

// The suite can fail only a real test, so it runs in a process of its own.
func TestSuiteCatchesFlaws(t *testing.T) {
	const variable = "IDEMGEN_STORETEST_FLAW"
	if name := os.Getenv(variable); name != "" {
		storetest.Run(t, storetest.Config{Open: flaws[name].open})
		return
	}
	run := func(flaw string, checks []string) string {
		filter := "^" + t.Name() + "$/" + strings.Join(checks, "|^"+t.Name()+"$/")
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run="+filter)
		cmd.Env = append(os.Environ(), variable+"="+flaw)
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	want := func(verdict, flaw string, checks []string) {
		output := run(flaw, checks)
		for _, check := range checks {
			if !strings.Contains(output, "--- "+verdict+": "+t.Name()+"/"+check+" ") {
				t.Errorf("with the flaw %q, %s did not %s:\n%s", flaw, check, verdict, output)
			}
		}
	}
	var all []string
	for name, flaw := range flaws {
		want("FAIL", name, flaw.caughtBy)
		all = append(all, flaw.caughtBy...)
	}
	want("PASS", "none", all)
}
