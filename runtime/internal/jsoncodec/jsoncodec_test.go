package jsoncodec

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

type note struct {
	Text  string
	Raw   json.RawMessage `json:",omitempty"`
	Shout shout           `json:",omitempty"`
}

// A shout changes on arrival, as a type that normalizes its text does.
type shout string

func (s *shout) UnmarshalText(text []byte) error {
	*s = shout(strings.ToUpper(string(text)))
	return nil
}

func TestInvalidUTF8IsRefusedAndAReplacementCharacterIsNot(t *testing.T) {
	var codec Codec[note, int]
	for _, text := range []string{"a\xffb", "\ufffd\xff", "\xed\xa0\xbd"} {
		if data, err := codec.EncodeRequest(note{Text: text}); err == nil {
			t.Errorf("%+q was sent as %s", text, data)
		}
	}
	if _, err := codec.EncodeRequest(note{Text: "\ufffd \\ufffd", Raw: json.RawMessage(`"\ufffd"`), Shout: "hi"}); err != nil {
		t.Error(err)
	}
}

func TestALoneSurrogateIsRefusedInARequestAndReadableInAReply(t *testing.T) {
	var codec Codec[note, note]
	if req, err := codec.DecodeRequest([]byte(`{"Text":"hi \ud83d"}`)); err == nil || !strings.Contains(err.Error(), `\ud83d`) {
		t.Errorf("the handler would get %+q, and the error is %v", req.Text, err)
	}
	if req, err := codec.DecodeRequest([]byte(`{"Text":"hi \ud83d\ude00"}`)); err != nil || req.Text != "hi 😀" {
		t.Errorf("a whole pair gives %+q, %v", req.Text, err)
	}
	if res, err := codec.DecodeResult([]byte(`{"Raw":"\ud83d"}`)); err != nil || string(res.Raw) != `"\ud83d"` {
		t.Errorf("a recorded reply gives %s, %v", res.Raw, err)
	}
}

// wantJSON checks what value is sent as, both as a request and as a result, and that it is left as it was.
func wantJSON[T any](t *testing.T, value T, want string) {
	t.Helper()
	var codec Codec[T, T]
	before, _ := json.Marshal(value)
	for _, encode := range []func(T) ([]byte, error){codec.EncodeRequest, codec.EncodeResult} {
		if got, err := encode(value); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	if after, _ := json.Marshal(value); string(after) != string(before) {
		t.Errorf("the caller's value changed from %s to %s", before, after)
	}
}

func TestATimeKeepsItsInstant(t *testing.T) {
	type (
		stamp  struct{ At time.Time }
		Stamp  struct{ Since time.Time }
		parcel struct {
			stamp
			*Stamp
			Next   *parcel `json:",omitempty"`
			Parent *parcel `json:"-"`
		}
	)
	noon := time.Date(1970, 6, 1, 12, 0, 0, 0, time.UTC)
	odd, even := noon.In(time.FixedZone("Monrovia", -(44*60+30))), noon.In(time.FixedZone("Kathmandu", (5*60+45)*60))
	const inUTC, inZone = `"1970-06-01T12:00:00Z"`, `"1970-06-01T17:45:00+05:45"`

	wantJSON(t, odd, inUTC)
	wantJSON(t, &odd, inUTC)
	wantJSON(t, new(any(odd)), inUTC)
	wantJSON(t, []time.Time{even, odd, odd}, "["+inZone+","+inUTC+","+inUTC+"]")
	wantJSON(t, [1]*time.Time{&odd}, "["+inUTC+"]")
	wantJSON(t, map[string]any{"a": even, "b": []any{odd, nil}}, `{"a":`+inZone+`,"b":[`+inUTC+`,null]}`)

	nested := &parcel{stamp: stamp{odd}, Stamp: &Stamp{odd}, Next: &parcel{stamp: stamp{odd}}}
	nested.Next.Parent = nested
	wantJSON(t, nested, `{"At":`+inUTC+`,"Since":`+inUTC+`,"Next":{"At":`+inUTC+`}}`)
}

func TestAPointerToANilCollectionStaysAPointer(t *testing.T) {
	type patch struct {
		Tags  *[]string          `json:",omitzero"`
		Meta  *map[string]string `json:",omitzero"`
		Photo *[]byte            `json:",omitzero"`
		Plain []string
	}
	wantJSON(t, patch{}, `{"Plain":null}`)
	wantJSON(t, patch{Tags: new([]string), Meta: new(map[string]string), Photo: new([]byte)}, `{"Tags":[],"Meta":{},"Photo":"","Plain":null}`)
	wantJSON(t, patch{Tags: &[]string{"a"}}, `{"Tags":["a"],"Plain":null}`)
	wantJSON(t, new(json.RawMessage), "null")
}

func TestAValueThatContainsItselfIsRefused(t *testing.T) {
	type ring struct {
		At   time.Time
		Next *ring
	}
	loop := &ring{}
	loop.Next = loop
	if _, err := (Codec[*ring, int]{}).EncodeRequest(loop); err == nil {
		t.Error("it was encoded")
	}
}
