package idemhttp_test

import (
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

func TestAMergedHeaderIsTheSameKey(t *testing.T) {
	url := serveMethod(t, &idem.Method[note, int]{}, returning[note]()) + "/S/M"
	for _, keys := range [][]string{{"pay-1, pay-1"}, {"pay-1"}, {"pay-1,pay-1,pay-1"}, {"pay-1, pay-1", "pay-1"}, {`"pay-1";v=2, pay-1`}} {
		if got := post(t, url, text(`{}`), keys...); got.body != "1" {
			t.Errorf("%q got %s", keys, got.body)
		}
	}
}

func TestARecordUnderTheTextOfAMergedHeaderIsReplayed(t *testing.T) {
	for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease} {
		url := serveMethod(t, &idem.Method[note, int]{Dedupe: idem.Dedupe{Mode: mode}}, returning[note]()) + "/S/M"
		post(t, url, text(`{}`), `"pay-1, pay-1"`) // An older server records the bare header in this way.
		if got := post(t, url, text(`{}`), "pay-1, pay-1"); got.body != "1" || got.header.Get(idemhttp.HeaderReplayed) != "true" {
			t.Errorf("%s: got %+v", mode, got)
		}
	}
}

func TestAMethodThatReadsNoKeyHeaderIgnoresABadOne(t *testing.T) {
	for name, method := range map[string]*idem.Method[note, int]{
		"a read":      {Dedupe: idem.Dedupe{Mode: idem.ModeNone}},
		"a key field": {Key: func(n note) string { return n.Text }},
	} {
		url := serveMethod(t, method, returning[note]()) + "/S/M"
		for _, keys := range [][]string{{""}, {`"open`}, {"a", "b"}} {
			if got := post(t, url, text(`{"text":"k"}`), keys...); got.status != 200 {
				t.Errorf("%s with %q got %s", name, keys, got.body)
			}
		}
	}
}

func TestAMethodWithoutArgumentsNeedsNoBody(t *testing.T) {
	url := serveMethod(t, &idem.Method[struct{}, int]{}, returning[struct{}](), idem.WithUnknownMembersRefused()) + "/S/M"
	for _, got := range []exchange{post(t, url, nil, "k"), post(t, url, chunked(""), "k"), post(t, url, text("\n"), "k"), post(t, url, text("{}"), "k")} {
		if got.body != "1" {
			t.Errorf("got %+v", got)
		}
	}
}
