package idem_test

import (
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/keyheader"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

func TestAnOlderServersAbortOfAMergedTextStopsOnlyACallThatHasNotRun(t *testing.T) {
	for name, ran := range map[string]bool{"it has run": true, "it has not": false} {
		inBubble(t, name, func(t *testing.T) {
			s := newShop(t, idem.Dedupe{}, nil)
			if ran {
				_, _ = s.call(t, "k")
			}
			abort := idem.Write{
				ID: idem.RecordID{Key: "k, k", Service: "Shop", Method: "Charge"}, State: idem.StateAnswered,
				Token: 1, Keep: idem.Forever, Reply: reply.Reply{Kind: reply.Aborted}.Encode(),
			}
			if _, err := s.store.Insert(t.Context(), idem.Claim{Write: abort}); err != nil {
				t.Fatal(err)
			}
			merged := keyheader.WithNote(idem.ContextWithKey(t.Context(), "k"), keyheader.Note{Merged: "k, k"})
			run, err := s.Call(merged, idem.NewClient(s.server), charge{})
			if !ran {
				wantError(t, err, idem.ErrAborted, idem.Failed)
				s.wantCounts(t, 0, 0)
			} else if run != 1 || err != nil {
				t.Errorf("got run %d, %v", run, err)
			}
		})
	}
}
