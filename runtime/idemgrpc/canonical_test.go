package idemgrpc

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/idemgen/idemgen/runtime/idemgrpc/internal/bankpb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func formOf(message proto.Message) []byte { return must(codec{}.AppendCanonical(nil, message)) }

func parse(t *testing.T, message proto.Message, text string) proto.Message {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), message); err != nil {
		t.Fatal(err)
	}
	return message
}

// Stored fingerprints depend on these bytes. If this fails, mend the code.
func TestTheCanonicalFormIsPinned(t *testing.T) {
	for _, c := range []struct {
		message    proto.Message
		text, want string
	}{
		{&bankpb.Order{}, `request_id: "k" amount: 5 card: "c" priority: 0 parts {request_id: "p"}`, "1a0163 2005 2800 3a030a0170"},
		{&bankpb.Order{}, `fees {key: "b" value: 0} fees {key: "a" value: 1}`, "32050a01611001 32050a01621000"},
		{&bankpb.Kinds{}, `bool: true enum: BLUE int32: -1 int64: -2`, "0801 1001 18ffffffffffffffffff01 20feffffffffffffffff01"},
		{&bankpb.Kinds{}, `uint32: 300 uint64: 4 sint32: -1 sint64: -2`, "28ac02 3004 3801 4003"},
		{&bankpb.Kinds{}, `fixed32: 1 fixed64: 2 sfixed32: -1 sfixed64: -2`, "4d01000000 510200000000000000 5dffffffff 61feffffffffffffff"},
		{&bankpb.Kinds{}, `float: 1 double: -0.0 text: "" bytes: "\xff"`, "6d0000803f 710000000000000080 7a00 820101ff"},
		{&bankpb.Kinds{}, `Group {member: 1} numbers: [2, 1] texts: ["b", "a"]`, "8b0108018c01 9201020201 9a010162 9a010161"},
		{&bankpb.Kinds{}, `[idemgen.test.extra]: 1 children {key: 1 value {}}`, "a2010408011200 a00601"},
	} {
		if got := hex.EncodeToString(formOf(parse(t, c.message, c.text))); got != strings.ReplaceAll(c.want, " ", "") {
			t.Errorf("%s:\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestOtherArgumentsHaveOtherForms(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		``, `account: ""`, `card: ""`, `card: "a"`, `priority: 0`, `parts {}`, `parts {} parts {}`, `parts {parts {}}`,
		`parts {request_id: "a"}`, `fees {}`, `fees {key: "a"}`, `note {}`, `note {type_url: "x/y" value: "1"}`, `note {type_url: "x/y" value: "2"}`,
		`note {[x/idemgen.test.Order] {amount: 1}}`, `note {[x/idemgen.test.Order] {amount: 2}}`, `note {[x/idemgen.test.OldOrder] {amount: 2}}`,
	} {
		form := string(formOf(parse(t, &bankpb.Order{}, text)))
		if other, ok := seen[form]; ok {
			t.Errorf("%q and %q have one form", text, other)
		}
		seen[form] = text
	}
}

func TestServersAgreeAcrossANewField(t *testing.T) {
	for _, text := range []string{`amount: 5`, `amount: 5 card: "c" priority: 0`} {
		sent := parse(t, &bankpb.Order{}, text)
		old := must(decode(new(bankpb.OldOrder).ProtoReflect().Type(), must(proto.Marshal(sent))))
		if !bytes.Equal(formOf(old), formOf(sent)) {
			t.Errorf("%s: the old form is %x, and the new %x", text, formOf(old), formOf(sent))
		}
	}
}

func TestTheEncodingInsideAnAnyDoesNotCount(t *testing.T) {
	amount, card := "\x20\x05", "\x1a\x01c"
	noted := func(value string) []byte {
		return formOf(&bankpb.Order{Note: &anypb.Any{TypeUrl: "type.googleapis.com/idemgen.test.Order", Value: []byte(value)}})
	}
	if a, b := noted(amount+card), noted(card+amount); !bytes.Equal(a, b) {
		t.Errorf("got %x and %x", a, b)
	}
}
