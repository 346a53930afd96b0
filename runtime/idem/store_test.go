package idem_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var errConflict = errors.New("deadlock")

type conflictingStore struct{ *memstore.Store }

type conflictingTx struct{ idem.Tx }

func (s conflictingStore) Begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	tx, record, err := s.Store.Begin(ctx, claim)
	if tx != nil {
		tx = conflictingTx{tx}
	}
	return tx, record, err
}

func (conflictingTx) Conflicted(err error) bool { return errors.Is(err, errConflict) }

func TestConflictsAreRerun(t *testing.T) {
	for name, c := range map[string]struct {
		conflicts, wantRuns int
		modifies, inProcess bool
		want                error
	}{
		"until it wins":              {conflicts: 3, wantRuns: 4},
		"a bounded number of times":  {conflicts: 1000, wantRuns: 20, want: idem.ErrInternal},
		"with the arguments as sent": {conflicts: 3, wantRuns: 4, modifies: true},
		"but not with changed ones":  {conflicts: 3, wantRuns: 1, modifies: true, inProcess: true, want: idem.ErrInternal},
	} {
		inBubble(t, name, func(t *testing.T) {
			method, runs := chargeMethod(idem.Dedupe{}), 0
			method.Retry.Attempts = 1
			server := newServer(t, conflictingStore{memstore.New(memstore.WithPurgeInterval(0))},
				method.Handler(func(_ context.Context, req charge) (int, error) {
					if req.Tags[0] != "sent" {
						t.Errorf("a rerun got %+v", req)
					}
					if c.modifies {
						req.Tags[0] = "changed"
					}
					if runs++; runs <= c.conflicts {
						return 0, errConflict
					}
					return 0, nil
				}), quiet)
			var via idem.Caller = idem.NewClient(server)
			if c.inProcess {
				via = server
			}
			_, err := method.Call(idem.ContextWithKey(t.Context(), "k"), via, charge{Tags: []string{"sent"}})
			if !errors.Is(err, c.want) || runs != c.wantRuns {
				t.Errorf("got %v after %d runs", err, runs)
			}
		})
	}
}

// Whatever a record holds, the call does not run again, and only the true record gives an answer.
func FuzzStoredRecord(f *testing.F) {
	f.Add([]byte{}, []byte{}, uint8(0))
	f.Add([]byte{3}, []byte{}, uint8(0))
	f.Add([]byte{0, 1}, []byte{}, uint8(0))
	f.Add([]byte{}, []byte{3}, uint8(0))
	f.Add([]byte{}, []byte{0, 5}, uint8(0))
	f.Add([]byte{}, []byte{0, 0, 0, 0, 0, 0, 0, 2}, uint8(0))
	f.Add([]byte{}, []byte{}, uint8(1))
	f.Add([]byte{}, []byte{}, uint8(2))
	f.Fuzz(func(t *testing.T, fingerprintFlips, replyFlips []byte, lose uint8) {
		for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease} {
			s := newShop(t, idem.Dedupe{Mode: mode}, nil)
			if _, err := s.call(t, "k"); err != nil {
				t.Fatal(err)
			}
			record, _ := s.store.Get(t.Context(), idem.RecordID{Key: "k", Service: "Shop", Method: "Charge"})
			write := idem.Write{ID: record.ID, State: idem.StateAnswered, Token: record.Token, Keep: time.Hour,
				Fingerprint: flip(record.Fingerprint, fingerprintFlips), Reply: flip(record.Reply, replyFlips)}
			switch lose % 3 {
			case 1:
				write.Fingerprint = nil
			case 2:
				write.Reply, write.State = nil, idem.StateIndeterminate
			}
			if ok, err := s.store.Update(t.Context(), idem.Update{Write: write, IfToken: record.Token, IfState: record.State}); !ok {
				t.Fatal(err)
			}
			intact := slices.Equal(write.Fingerprint, record.Fingerprint) && slices.Equal(write.Reply, record.Reply)
			if _, err := s.call(t, "k"); (err == nil) != intact || idem.OutcomeOf(err) == idem.Failed {
				t.Errorf("got %v from %+v", err, write)
			}
			s.wantCounts(t, 1, 1)
		}
	})
}

func flip(data, mask []byte) []byte {
	data = slices.Clone(data)
	for i := range min(len(data), len(mask)) {
		data[i] ^= mask[i]
	}
	return data
}
