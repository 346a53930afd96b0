package idemtest_test

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/testdata/checkcase"
)

// A card shows only its last digits, which no reading of types could tell.
type card struct{ number string }

func (c card) MarshalText() ([]byte, error) {
	return []byte("*" + c.number[max(len(c.number)-4, 0):]), nil
}

func (c *card) UnmarshalText(text []byte) error { c.number = string(text); return nil }

// An optional can only be read.
type optional struct {
	Set   bool
	Value struct{ City string }
}

func (o *optional) UnmarshalJSON(data []byte) error {
	o.Set = true
	return json.Unmarshal(data, &o.Value)
}

// A level is written as a word, and can't be read from one.
type level int

func (level) MarshalJSON() ([]byte, error) { return []byte(`"high"`), nil }

type (
	item struct {
		Price int
		note  string
	}
	user struct {
		ID    int
		Roles []string
	}
)

// Equal must not be asked, or it would hide the lost note.
func (i item) Equal(other item) bool { return i.Price == other.Price }

func TestCheckNamesAValueThatChangesOnItsWay(t *testing.T) {
	precise, _, _ := big.ParseFloat("1000000000000000000000001", 10, 200, big.ToNearestEven)
	for want, c := range map[string]idemtest.Case{
		`Card.number in the request was sent as "12345678", but the handler gets "*5678"`: checkcase.Echo(struct{ Card card }{card{"12345678"}}),

		"Home.Set in the request was sent as false, but the handler gets true": checkcase.Echo(struct{ Home optional }{}),
		"Rate in the request was sent as +1.000000000000000000000001e+24":      checkcase.Echo(struct{ Rate *big.Float }{precise}),
		`Items[][].note in the request was sent as "gift"`:                     checkcase.Echo(struct{ Items map[int][]item }{map[int][]item{1: {{}, {note: "gift"}}}}),
		"idemtest: the request was sent as a pointer to <nil>":                 checkcase.Echo(new(*int)),
		"idemtest: the request was sent as map[":                               checkcase.Echo(map[card]int{{"12345678"}: 1}),
		"the handler can't decode the request":                                 checkcase.Echo(level(1)),
	} {
		expect(t, c, want)
	}
}

func TestCheckNamesAResultThatChangesOnItsWay(t *testing.T) {
	for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease} {
		one := func() int { return 1 }
		expect(t, checkcase.Of(mode, one, func(int) item { return item{note: "gift"} }), `note in the result was sent as "gift", but the caller gets ""`)
		expect(t, checkcase.Of(mode, one, func(int) string { return "a\xff" }), `the result was sent as "a\xff"`)
	}
}

func TestCheckReportsAHandlerThatChangesItsArguments(t *testing.T) {
	byValue := func() user { return user{Roles: []string{"b", "a"}} }
	byPointer := func() *user { return new(byValue()) }
	for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease} {
		fillsIn := checkcase.Of(mode, byPointer, func(u *user) bool { u.ID = 42; return true })
		expect(t, fillsIn, "the handler changed ID in the request from 0 to 42")
		fillsIn.MayDiffer = []string{"ID"}
		expect(t, fillsIn, "")

		expect(t, checkcase.Of(mode, byValue, func(u user) bool { slices.Sort(u.Roles); return true }), `add "Roles[]" to the case's MayDiffer`)
		expect(t, checkcase.Of(mode, byValue, func(u user) user { u.ID = 42; return u }), "") // its own copy
	}
}

func TestCheckAcceptsAnotherSpellingOfAValue(t *testing.T) {
	type ordinary struct {
		Now, Old time.Time
		Seen     sql.NullTime
		ByTime   map[time.Time]bool
		Big      *big.Int
		Ratio    big.Rat
		Addr     netip.Addr
		Raw      json.RawMessage
		Meta     map[string]any
		Cleared  *[]string
		Empty    []string `json:",omitempty"`
		Done     func()   `json:"-"`
		once     sync.Once
	}
	value := &ordinary{
		Now: time.Now(), Old: time.Date(1970, 6, 1, 12, 0, 0, 0, time.FixedZone("Monrovia", -(44*60+30))),
		Seen: sql.NullTime{Time: time.Now(), Valid: true}, ByTime: map[time.Time]bool{time.Now(): true},
		Big: new(big.Int).Lsh(big.NewInt(1), 99), Addr: netip.MustParseAddr("fe80::1%eth0"), Raw: json.RawMessage(`{ "a": "<" }`),
		Meta: map[string]any{"n": 1.5, "list": []string{"a"}, "none": nil}, Cleared: new([]string), Empty: []string{}, Done: func() {},
	}
	value.once.Do(func() {})
	expect(t, checkcase.Echo(value), "")
}

// Both cases have the same JSON, and only one loses anything.
func TestChecksAtTheSameTimeKeepTheirValuesApart(t *testing.T) {
	var group sync.WaitGroup
	for range 10 {
		group.Go(func() { expect(t, checkcase.Echo(item{}), "") })
		group.Go(func() { expect(t, checkcase.Echo(item{note: "gift"}), "note in the request") })
	}
	group.Wait()
}
