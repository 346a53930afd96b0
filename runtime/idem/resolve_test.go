package idem_test

import (
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

// The table of answers is checked on every store by storetest. These are the edges in time.
func TestTheEdgesOfAKeysLife(t *testing.T) {
	purge := func(t *testing.T, s *shop) int64 {
		n, err := s.store.Purge(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	inBubble(t, "a dated key is replayed or refused at every moment", func(t *testing.T) {
		s, key := newShop(t, idem.Dedupe{TTL: 2 * time.Minute}, nil), idem.NewKey()
		var err error
		for ; err == nil; time.Sleep(time.Minute) {
			purge(t, s)
			_, err = s.call(t, key)
		}
		wantError(t, err, idem.ErrKeyExpired, idem.Unknown)
		_, err = s.Resolve(t.Context(), s.server, key, idem.Since(time.Now()))
		wantError(t, err, idem.ErrKeyExpired, idem.Unknown)
		s.wantCounts(t, 1, 1)
	})
	inBubble(t, "a fast clock at the caller can't turn a purged success into aborted", func(t *testing.T) {
		s, since := newShop(t, idem.Dedupe{}, nil), time.Now().Add(4*time.Minute)
		if _, err := s.call(t, "k"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(24 * time.Hour)
		if purge(t, s) != 1 {
			t.Fatal("the record outlived its ttl")
		}
		_, err := s.Resolve(t.Context(), s.server, "k", idem.Since(since))
		wantError(t, err, idem.ErrKeyExpired, idem.Unknown)
		_, err = s.Resolve(t.Context(), s.server, "k", idem.Since(time.Now().Add(time.Hour)))
		wantError(t, err, idem.ErrBadRequest, idem.Unknown)
	})
}
