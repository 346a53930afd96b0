package idemgrpc_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemadmin"
	"github.com/idemgen/idemgen/runtime/idemgrpc/internal/bankpb"
)

func TestOperatorSettlesWithProtobufsJSON(t *testing.T) {
	bank := startBank(t, testMethods, failWith(errors.New("the bank did not answer")))
	payout := func() (*bankpb.Receipt, error) {
		return bank.stockClient(t).Payout(withKey(t.Context(), "k"), &bankpb.Order{})
	}
	_, _ = payout()
	admin, err := idemadmin.NewHandler(func(*http.Request) (string, error) { return "on-call", nil }, []idem.Service{bank.dedupe})
	check(t, err)

	var page struct {
		Calls          []struct{ Ref string }
		Version, Error string
		Answer         struct{ Result struct{ Number string } }
	}
	ask := func(method, query string, form url.Values) {
		request, response := httptest.NewRequest(method, "/?key=k"+query, strings.NewReader(form.Encode())), httptest.NewRecorder()
		request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/x-www-form-urlencoded"}}
		admin.ServeHTTP(response, request)
		check(t, json.Unmarshal(response.Body.Bytes(), &page))
	}
	ask(http.MethodGet, "", nil)
	call := "&ref=" + page.Calls[0].Ref
	ask(http.MethodGet, call, nil)
	for _, result := range []string{`{"numbr":5}`, `{"number":4}`} {
		ask(http.MethodPost, call, url.Values{"action": {"settle"}, "version": {page.Version}, "confirm": {"yes"}, "result": {result}})
	}
	ask(http.MethodGet, call, nil)
	if receipt, err := payout(); receipt.GetNumber() != 4 || err != nil || page.Answer.Result.Number != "4" || !strings.Contains(page.Error, "numbr") {
		t.Errorf("the caller gets %v, %v, and the pages had %+v", receipt, err, page)
	}
}
