//go:build unix

package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
)

// eventsOf gives a subject one event of each kind, all from run 7.
func eventsOf(subject int64, kinds ...eventKind) (events []event) {
	for _, kind := range kinds {
		events = append(events, event{kind, subject, 7})
	}
	return events
}

func wantFinding(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestTheAuditOfOrdersCanFail(t *testing.T) {
	good, its := call{Number: 1, Outcome: idem.Succeeded, Run: 7}, eventsOf(1, reserved, charged, confirmed, recovered)
	succeeded, failed := call{Number: 2, Outcome: idem.Succeeded, Run: 7}, call{Number: 2, Outcome: idem.Failed}
	for _, test := range []struct {
		want   string
		second call
		events []eventKind
	}{
		{"", failed, nil},
		{"", failed, []eventKind{reserved, released}},
		{"", failed, []eventKind{reserved, charged, refunded, released}},
		{"1 half done", call{Number: 2}, []eventKind{reserved, charged}},
		{"1 half done", succeeded, []eventKind{reserved, confirmed}},
		{"1 half done", succeeded, []eventKind{reserved, charged, confirmed, released}},
		{"1 half done", succeeded, []eventKind{reserved, charged, confirmed, refunded}},
		{"1 duplicates", succeeded, []eventKind{reserved, reserved, charged, confirmed}},
		{"1 duplicates", succeeded, []eventKind{reserved, charged, charged, confirmed}},
		{"1 duplicates", failed, []eventKind{reserved, released, released}},
		{"1 lost orders", succeeded, nil},
		{"1 lost orders", call{Number: 2, Outcome: idem.Succeeded, Run: 8}, []eventKind{reserved, charged, confirmed}},
		{"1 false Faileds", failed, []eventKind{reserved}},
		{"1 false Faileds", failed, []eventKind{reserved, charged, released}},
		{"1 false Faileds", failed, []eventKind{reserved, charged, confirmed}},
		{"1 stuck keys", call{Number: 2}, nil},
	} {
		wantFinding(t, auditOrders([]call{good, test.second}, slices.Concat(its, eventsOf(2, test.events...)), 0).err(), test.want)
	}
	wantFinding(t, auditOrders([]call{good}, its, 1).err(), "1 left by the workers")
	wantFinding(t, auditOrders([]call{good}, eventsOf(1, reserved, charged, confirmed), 0).err(), "nothing was shown")
}

func TestTheAuditOfReceiptsCanFail(t *testing.T) {
	for _, test := range []struct {
		want   string
		events []event
	}{
		{"", eventsOf(2, queued, refused)},
		{"1 lost", eventsOf(2, queued)},
		{"1 lost", eventsOf(2, queued, received)},
		{"1 sent without a commit", eventsOf(2, received, answered)},
		{"1 sent without a commit", eventsOf(2, refused)},
		{"1 received twice", eventsOf(2, queued, received, received, answered)},
		{"1 handled twice", eventsOf(2, queued, received, answered, answered)},
		{"1 wrong answers", eventsOf(2, queued, answered)},
		{"1 wrong answers", eventsOf(2, queued, received, refused)},
		{"1 wrong answers", append(eventsOf(2, queued, received), event{answered, 2, 8})},
	} {
		wantFinding(t, auditReceipts(append(test.events, eventsOf(1, queued, received, answered)...)).err(), test.want)
	}
	wantFinding(t, auditReceipts(nil).err(), "nothing was shown")
}

func TestTheProviderChargesOnceForEachKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "charges.txt")
	for _, key := range []string{"a", "a", "b"} {
		if err := appendLine(path, key, charged, 1); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := readCharges(path); !slices.Equal(got, []event{{charged, 1, 0}, {charged, 1, 0}}) {
		t.Errorf("got %v, %v", got, err)
	}
}
