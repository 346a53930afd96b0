package httpreply_test

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/internal/httpreply"
)

func TestTheStoredFormNeverChanges(t *testing.T) {
	const stored = "201\nLink: a\nLink: b: c\n>Vary: Accept\nX-Frame-Options\n\nbody\n\n\xff"
	data := httpreply.AppendStatus(nil, 201)
	data = httpreply.AppendHeader(data, "Link", []string{"a", "b: c"}, []string{"outer"})
	data = httpreply.AppendHeader(data, "Request-Id", []string{"1"}, []string{"1"})
	data = httpreply.AppendHeader(data, "Vary", []string{"Origin", "Accept"}, []string{"Origin"})
	data = httpreply.AppendHeader(data, "X-Frame-Options", nil, []string{"DENY"})
	if got := string(httpreply.EndHeaders(data)) + "body\n\n\xff"; got != stored {
		t.Errorf("got %q", got)
	}

	response, err := httpreply.Decode([]byte(stored))
	header := http.Header{"Link": {"outer"}, "Vary": {"Cookie"}, "X-Frame-Options": {"DENY"}}
	response.ApplyTo(header)
	want := http.Header{"Link": {"a", "b: c"}, "Vary": {"Cookie", "Accept"}, "X-Frame-Options": nil}
	if err != nil || response.Status != 201 || string(response.Body) != "body\n\n\xff" || !reflect.DeepEqual(header, want) {
		t.Errorf("got %+v with %v, %v", response, header, err)
	}
}

func TestAHeaderCannotAddLines(t *testing.T) {
	header := http.Header{"A": {"1\r\n\nB: 2", ""}, "C\nD": {"3"}, ">E": {"4"}, "": {"5"}}
	if got := string(httpreply.Encode(200, header, nil)); got != "200\nA: 1   B: 2\nA: \n\n" {
		t.Errorf("got %q", got)
	}
}

func TestDecodeSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"": "no empty line", `{"id":4}`: "no empty line", "OK\n\n": "must be a status", "99\n\n": "must be a status", "200\nnot one\n\n": "not a header",
	} {
		if _, err := httpreply.Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
