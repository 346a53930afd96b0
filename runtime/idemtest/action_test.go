package idemtest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
)

func TestCheckFailsAHandlersActions(t *testing.T) {
	lease, once := idem.Dedupe{Mode: idem.ModeLease}, idem.Dedupe{Mode: idem.ModeLease, NoRerun: true}
	declined := idem.Fail("declined", "the card was declined")

	// A shop's actions are a charge over HTTP, and the writing of a marker.
	type shop struct {
		charge func(key string) error
		mark   func() error
		marked bool
		key    string // It is a step key.
	}
	chargeThenMark := func(s shop) error {
		if s.marked {
			return nil
		}
		if err := s.charge(""); err != nil {
			return err
		}
		return s.mark()
	}
	for name, test := range map[string]struct {
		dedupe idem.Dedupe
		handle func(shop) error
		want   string
	}{
		"a key":                      {dedupe: lease, handle: func(s shop) error { return s.charge(s.key) }},
		"a marker after the charge":  {dedupe: lease, handle: chargeThenMark, want: `POST "/charges" takes effect, but its reply is lost: one call had 2 effects`},
		"the same without any rerun": {dedupe: once, handle: chargeThenMark},
		"a marker before the charge": {dedupe: lease, want: `the action "mark" takes effect, but its reply is lost: the call succeeded, and Effects changed by 0`,
			handle: func(s shop) error {
				if s.marked {
					return nil
				}
				if err := s.mark(); err != nil {
					return err
				}
				return s.charge(s.key)
			}},
		"an outage taken for a refusal": {dedupe: lease, want: "promises that it had no effect, but Effects changed by 1",
			handle: func(s shop) error {
				if s.charge(s.key) != nil {
					return declined
				}
				return nil
			}},
		"a refusal before any effect": {dedupe: lease, handle: func(s shop) error {
			if s.mark() != nil {
				return declined
			}
			return s.charge(s.key)
		}},
		"an error that is ignored": {dedupe: lease, want: `when the request POST "/charges" fails: the call succeeded, and Effects changed by 0`,
			handle: func(s shop) error { _ = s.charge(s.key); return nil }},
		"a charge in a transaction": {handle: func(s shop) error { return s.charge("") }, want: "An effect outside the database needs mode=steps"},
	} {
		t.Run(name, func(t *testing.T) {
			b, markers := newBooks(), map[string]bool{}
			provider := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { b.add("charge", r.FormValue("key")) }))
			defer provider.Close()
			client := &http.Client{Transport: idemtest.RoundTripper(nil)}

			expect(t, newCase(b.store, test.dedupe, func(ctx context.Context) error {
				s := shop{marked: markers[idem.HandlerKey(ctx)]}
				s.key, _ = idem.StepKey(ctx, "charge")
				s.mark = func() error {
					return idemtest.Action(ctx, "mark", func() error { markers[idem.HandlerKey(ctx)] = true; return nil })
				}
				s.charge = func(key string) error { return post(ctx, client, provider.URL+"/charges?key="+key) }
				return test.handle(s)
			}, b.count("charge")), test.want)
		})
	}
}

func (b *books) count(name string) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		totals, err := b.totals(ctx)
		return totals[name], err
	}
}

func post(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("100"))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestCheckFailsTheActionsOfSteps(t *testing.T) {
	b := newBooks()
	expect(t, b.caseOf(steps, func(ctx context.Context) error {
		return inCallStep(ctx, "charge", func(ctx context.Context, key string) error {
			if idemtest.Action(ctx, "charge", func() error { b.add("charge", key); return nil }) != nil {
				return idem.Fail("declined", "the card was declined")
			}
			return nil
		})
	}), `promises that it had no effect, but the total "charge" changed by 1`)
}

// logged is a test that keeps its log.
type logged struct {
	testing.TB
	log string
}

func (l *logged) Logf(format string, args ...any) { l.log += fmt.Sprintf(format, args...) }

func TestCheckSaysWhatItSaw(t *testing.T) {
	logOf := func(reads, readingRuns int) string {
		b, tb := newBooks(), &logged{TB: t}
		idemtest.Check(tb, b.caseOf(idem.Dedupe{}, func(ctx context.Context) error {
			idem.AfterCommit(ctx, func(ctx context.Context) { _ = idemtest.Action(ctx, "notify", func() error { return nil }) })
			if readingRuns--; readingRuns < 0 {
				reads = 0 // A cache has the answer by now.
			}
			for range reads {
				if err := idemtest.Action(ctx, "read", func() error { return nil }); err != nil {
					return err
				}
			}
			return b.write(ctx, "order")
		}))
		return tb.log
	}
	if log := logOf(1, 5); !strings.Contains(log, " 9 failure points") || !strings.Contains(log, "nothing that the handler does itself was made to fail") {
		t.Errorf("for an action that later calls skip, Check logged %q", log)
	}
	if log := logOf(100, 100); !strings.Contains(log, " 12 failure points") || !strings.HasSuffix(log, "fail:\n\tthe action \"read\"") {
		t.Errorf("for an action in a loop, Check logged %q", log)
	}
}
