package typed

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/goldentest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
)

type echo struct{ VisaOffice }

func (echo) ApplyForVisa(_ context.Context, req VisaRequest) (VisaRequest, error) { return req, nil }
func (echo) Select(context.Context) error                                         { return ErrClosed }

func TestTextStaysAsTyped(t *testing.T) {
	text, err := json.Marshal([]Country{CountryNO, Country007, CountryTrue, CountryNull, Country150, Country日本, CountrySayHi})
	loopback.Returns(t, `["NO","007","true","null","1.50","日本","say \"hi\""]`, nil)(string(text), err)
	loopback.Want(t, ErrClosed.Error(), "closed: \"100%\" `sure`\nreally")
	loopback.Want(t, visaOfficeApplyForVisa.Retry.Attempts, 2)
	loopback.Want(t, visaOfficeRenew.Key(VisaRequest{Owner: Owner{UserID: 7}}), "7")
}

func TestEnums(t *testing.T) {
	url := loopback.Start(t, NewVisaOfficeServer, VisaOffice(echo{}))
	client := NewVisaOfficeClient(idemhttp.NewTransport(url, goldentest.Conforming(t, "typed.openapi.yaml")))
	for _, req := range []VisaRequest{{}, {Type: CountryNO, X名前: "名", Func: []map[string]*X3dPoint{{"a": {X2nd: 2}, "b": nil}}, Next: &VisaRequest{}}} {
		loopback.Returns(t, req, nil)(client.ApplyForVisa(t.Context(), req))
	}
	loopback.Want(t, idem.CodeOf(client.Select(t.Context())), "office.closed")
	if _, err := client.ApplyForVisa(t.Context(), VisaRequest{Type: "SE"}); err == nil || !strings.Contains(err.Error(), `"SE" is not a value of Country`) {
		t.Errorf("an unlisted value was sent: %v", err)
	}

	// The document refuses what the server refuses.
	for _, body := range []string{`{"type": "no"}`, `{"type": ""}`, `{"type": 7}`} {
		referee, objections := goldentest.NewReferee(t, "typed.openapi.yaml"), 0
		referee.Report = func(string, ...any) { objections++ }
		req, _ := http.NewRequest(http.MethodPost, url+"/VisaOffice/ApplyForVisa", strings.NewReader(body))
		req.Header = http.Header{idemhttp.HeaderKey: {"k"}, "Content-Type": {"application/json"}}
		res, err := referee.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		loopback.Want(t, [2]int{res.StatusCode, objections}, [2]int{http.StatusBadRequest, 1})
	}
}
