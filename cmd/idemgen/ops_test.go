package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/uuidkey"
	"github.com/idemgen/idemgen/testdata/oncall"
)

// serveShop mounts the page behind a prefix, and returns the start of a command, whose URL lacks the last slash.
func serveShop(t *testing.T) (shop *oncall.Shop, ops string) {
	shop = oncall.InMemory(t)
	mux := http.NewServeMux()
	mux.Handle("/ops/", shop.Admin())
	mux.Handle("/moved", http.RedirectHandler("/ops/", http.StatusFound))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	t.Setenv("IDEMGEN_OPS_TOKEN", oncall.Token+"\n")
	t.Setenv("USER", "on-call")
	return shop, "ops -url " + server.URL + "/ops "
}

func typeIn(t *testing.T, text string) {
	path, terminal := filepath.Join(t.TempDir(), "stdin"), os.Stdin
	write(t, path, text)
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	os.Stdin = file
	t.Cleanup(func() {
		os.Stdin = terminal
		_ = file.Close()
	})
}

func printed(t *testing.T, args string) string {
	var out bytes.Buffer
	run(t.Context(), strings.Fields(args), &out, &out)
	return out.String()
}

func TestOpsSettles(t *testing.T) {
	shop, ops := serveShop(t)
	expect(t, ops+"list", 0, "0 indeterminate")
	shop.Leave(oncall.Payout, "k")
	expect(t, ops+"list", 0, "Shop.Payout  acme   k\n", "1 indeterminate")
	expect(t, ops+"show k -step charge", 0, "may have taken effect", `{"id":0,"charge":""}`, shop.Find("k").StepKey("charge"),
		uuidkey.Of(shop.Find("k").StepKey("charge")))

	expect(t, ops+`settle -yes -result {"idd":4} k`, 2, `unknown field "idd"`)
	expect(t, ops+"show k -step Charge", 2, `It has the step "charge"`)
	expect(t, ops+"show k -step pay", 0, "WARNING", "is not known")
	expect(t, ops+"show "+shop.Find("k").StepKey("charge"), 0, "Shop.Payout")
	expect(t, ops+`settle -yes -result {"charge":"ch_1"} k`, 2, "leaves out id")
	expect(t, ops+`settle -yes -version 0 -result {"id":4} k`, 2, "has changed")
	for _, answer := range []string{"", "\n", "no\n"} {
		typeIn(t, answer)
		expect(t, ops+`settle -result {"id":4} k`, 2, `{"id":4}`, "left out, and so zero  charge", "[y/N]", "nothing was changed")
	}
	if status := shop.Find("k").Status; status != idemops.Indeterminate {
		t.Fatalf("the call is %s", status)
	}
	typeIn(t, "Y\r\n")
	expect(t, ops+`settle -result {"id":4} k`, 0, "has been settled")
	shop.WantReceipt(oncall.Payout, "k", oncall.Receipt{ID: 4})

	expect(t, ops+"correct -yes -error declined k", 2, "too early")
	shop.PassHour()
	expect(t, ops+"correct -yes -json -error declined k", 0, `"done":"The settlement has been corrected."`)
	expect(t, ops+"show k", 0, "failure declined (402)", "an operator")
	expect(t, ops+"erase -yes k", 0)
	expect(t, ops+"erase-scope -yes acme", 0, "Answers erased: 0.")
	if !strings.Contains(shop.Log(), "operator=on-call action=erase ") {
		t.Errorf("the log lacks the operator: %s", shop.Log())
	}
}

func TestOpsResumesAndReopens(t *testing.T) {
	shop, ops := serveShop(t)
	for _, key := range []string{"charged", "short", "never"} {
		shop.Leave(oncall.Checkout, key)
	}
	shop.Leave(oncall.Refund, "sealed")
	_, _ = oncall.Refund.Resolve(t.Context(), shop.Server, "sealed")
	shop.PassTime()

	expect(t, ops+"show charged", 0, "stuck", oncall.ErrOutage.Error(), "tok_4242", shop.Find("charged").StepKey("charge")+"  none yet",
		uuidkey.Of(shop.Find("charged").StepKey("charge")))
	expect(t, ops+"resume -yes charged", 2, `step "charge" has started`)
	expect(t, ops+"resume -yes -step-never chrage charged", 2, "a step that the call has started")
	expect(t, ops+`resume -yes -step-result charge="ch=9" charged`, 0)
	expect(t, ops+"resume -yes -step-never charge never", 0)
	expect(t, ops+"reopen -yes sealed", 0)
	var out bytes.Buffer
	if run(t.Context(), append(strings.Fields(ops+"resume -yes short -step-error"), `charge=shortage {"missing": 2}`), &out, &out) != 0 {
		t.Error(&out)
	}

	shop.RunDue()
	shop.WantReceipt(oncall.Checkout, "charged", oncall.Receipt{ID: 7, Charge: "ch=9"})
	shop.WantReceipt(oncall.Checkout, "never", oncall.Receipt{ID: 7, Charge: "ch_1"})
	shop.WantReceipt(oncall.Refund, "sealed", oncall.Receipt{ID: 1, Charge: "ch_1"})
	if _, err := shop.Call(oncall.Checkout, "short"); !errors.Is(err, oncall.Shortage{Missing: 2}) {
		t.Errorf("the caller gets %v", err)
	}
}

func TestOpsDoesNotRepeatAFindingForTheSendThatItCaused(t *testing.T) {
	shop, ops := serveShop(t)
	commands := []string{"resume -yes -step-never charge one", "resume -yes -step-never charge -all"}
	shop.Leave(oncall.Checkout, "one")
	shop.Leave(oncall.Checkout, "many")
	shop.PassTime()
	for _, command := range commands {
		expect(t, ops+command, 0)
	}
	shop.Answer("", oncall.ErrOutage)
	shop.RunDue()
	shop.PassTime()
	for _, command := range commands {
		expect(t, ops+command, 2, "has been resumed before")
	}

	expect(t, ops+"show one", 0, "at its provider anew")
	expect(t, ops+"resume -yes -step-never charge one -version "+shop.Find("one").Version, 0)
	path := filepath.Join(t.TempDir(), "calls.csv")
	write(t, path, shop.Fill(printed(t, ops+"export"), func(string) (outcome, result, code string) { return "never", "", "" }))
	expect(t, ops+"apply -yes "+path, 0, "Calls changed: 1.")
}

func TestOpsChangesMany(t *testing.T) {
	shop, ops := serveShop(t)
	for _, key := range []string{"a", "b", "c"} {
		shop.Leave(oncall.Payout, "payout-"+key)
		shop.Leave(oncall.Refund, "refund-"+key)
		shop.Leave(oncall.Checkout, "order-"+key)
	}
	expect(t, ops+"settle -all -method Payout -fail declined -yes", 2, "Skipped 3: it is too early", "every call was skipped")
	shop.PassTime()
	expect(t, ops+"list -method Payout", 0, "The filters leave 3.", "3      indeterminate  Shop.Payout")
	typeIn(t, "n\n")
	expect(t, ops+"settle -all -method Payout -fail declined", 2, "To change 3: settle Shop.Payout as failed", "nothing was changed")
	expect(t, ops+"settle -all -method Payout -fail declined -yes", 0, "Calls changed: 3. Skipped: 0.")
	if _, err := shop.Call(oncall.Payout, "payout-b"); !errors.Is(err, oncall.ErrDeclined) {
		t.Errorf("the caller gets %v", err)
	}
	expect(t, ops+"dismiss -yes refund-a", 0, "has been dismissed")
	expect(t, ops+"dismiss -all -scope= -yes", 0, "Calls changed: 0. Skipped: 0.", "check its spelling")
	expect(t, ops+"dismiss -all -yes", 0, "Calls changed: 2. Skipped: 3.", "order-a")
	expect(t, ops+"resume -all -last-error provider -step-never charge -yes", 0, "Calls changed: 3.")
	expect(t, ops+"list", 0, "0 in_doubt, 0 indeterminate, 0 lapsed, 0 stuck")

	expect(t, ops+"settle -all -method= -fail declined -yes", 2, "it is empty")
	if err := operate(t.Context(), console{}, append(strings.Fields(ops)[1:], "dismiss", "-all", "-outbox= ", "-yes")); err == nil || err.Error() != "-outbox is empty" {
		t.Errorf("a blank outbox gives %v", err)
	}
	expect(t, ops+"settle -all -result 4", 2, "settle -all does not take -result")
	expect(t, ops+"settle -all -fail declined k", 2, "no key")
	expect(t, ops+"settle -method Payout -fail declined", 2, "or -all")
	expect(t, ops+"erase -all", 2, "does not take -all")
	expect(t, ops+"list -older 5", 2, "such as 90m")
}

func TestOpsExportsAndApplies(t *testing.T) {
	shop, ops := serveShop(t)
	shop.Leave(oncall.Payout, "k")
	path := filepath.Join(t.TempDir(), "calls.csv")
	expect(t, ops+"export -status indeterminate "+path, 0)
	expect(t, ops+"export "+path, 2, "exists")
	expect(t, ops+"export -status failed", 2, "is not one that needs a person")
	expect(t, ops+"apply -yes "+path, 2, "no row has an outcome")

	exported := printed(t, ops+"export")
	write(t, path, strings.Replace(exported, ",,,,", ",paid,,,", 1))
	expect(t, ops+"apply -yes "+path, 2, `row 2: its outcome is "paid"`)
	write(t, path, strings.Replace(exported, ",,,,", `,succeeded,"{""id"":4}",,`, 1))
	typeIn(t, "y\n")
	expect(t, ops+"apply "+path, 0, "To change 1: settle Shop.Payout as succeeded, with zero for charge", "Calls changed: 1.")
	expect(t, ops+"apply -yes "+path, 0, "Calls changed: 0. Skipped: 0. Already dealt with: 1.")
	shop.WantReceipt(oncall.Payout, "k", oncall.Receipt{ID: 4})
}

func TestOpsShowsWhatACallWaitsFor(t *testing.T) {
	shop, ops := serveShop(t)
	_, _ = shop.Call(oncall.Card, "k")
	until := shop.Find("k").Progress.Due.UTC().Format(time.RFC3339)
	expect(t, ops+"show k", 0, "It needs nobody.", `waits for "paid/k" until `+until, "bank.example/challenge")
	expect(t, ops+"list", 0, "0 stuck")
}

func TestOpsRefusesAKeyOfSeveralCalls(t *testing.T) {
	shop, ops := serveShop(t)
	for _, shop.Scope = range []string{"acme", "", "\x00"} {
		shop.Leave(oncall.Payout, "k")
	}
	shop.Scope = "acme"
	shop.Leave(oncall.Refund, "k")
	const settle = `settle -yes -result {"id":4} k `
	expect(t, ops+settle, 2, "names 4 calls", "-scope 'acme' -method 'Payout'", "-scope '' -method 'Payout'", "-ref ")
	expect(t, ops+settle+"-scope acme", 2, "names 2 calls", " -method 'Refund'")
	expect(t, ops+settle+"-scope other", 2, "fits the flags")
	expect(t, ops+settle+"-scope acme -method Refund", 0)
	expect(t, ops+settle+"-scope=", 0)
	expect(t, ops+settle+regexp.MustCompile(`-ref \w+`).FindString(printed(t, ops+settle)), 0)
	expect(t, ops+"list", 0, "1 indeterminate, 0 lapsed", "Shop.Payout  acme")
}

func TestOpsPrintsCallersTextAsText(t *testing.T) {
	const controls = "\x1b[2J\u009b\u202e\r\t\x7f\U000e0001"
	shop, ops := serveShop(t)
	shop.Scope = controls + "\nrow"
	shop.Answer("", errors.New(controls))
	_, _ = shop.Call(oncall.Checkout, "k")
	shop.PassTime()
	typeIn(t, "n\n")
	for _, command := range []string{"list", "list -json", "show k", "show -json k", "resume -step-never charge k"} {
		text := printed(t, ops+command)
		if strings.ContainsAny(text, strings.Replace(controls, "[2J", "", 1)) || strings.Contains(text, "\nrow") || !strings.Contains(text, `\u001b`) {
			t.Errorf("%s printed %q", command, text)
		}
	}
	var shown struct{ Scope string }
	if err := json.Unmarshal([]byte(printed(t, ops+"show -json k")), &shown); err != nil || shown.Scope != shop.Scope {
		t.Errorf("the JSON has the scope %q, %v", shown.Scope, err)
	}
}

func TestOpsUsage(t *testing.T) {
	_, ops := serveShop(t)
	expect(t, "ops", 2, "IDEMGEN_OPS_TOKEN")
	expect(t, "ops -h", 0, "-step-result")
	expect(t, "ops list", 2, "needs -url")
	expect(t, "ops -url localhost:8081 list", 2, "http://")
	expect(t, ops+"show", 2, "takes one key")
	expect(t, ops+"list k", 2, "takes no key")
	expect(t, ops+"erase -result 4 k", 2, "erase does not take -result")
	expect(t, ops+"settle -result 4 -result 5 k", 2, "given twice")
	expect(t, ops+"show -- -k", 2, `no call has the key "-k"`)
	expect(t, strings.Replace(ops, "/ops", "/other", 1)+"list", 2, "404", "check -url")
	expect(t, strings.Replace(ops, "/ops", "/moved", 1)+"list", 2, "302", "check -url")
	t.Setenv("IDEMGEN_OPS_TOKEN", "")
	expect(t, ops+"list", 2, "401", "set IDEMGEN_OPS_TOKEN")
}
