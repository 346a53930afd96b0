package idemhttp_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

func TestReplayHasTheFirstStatusAndBytes(t *testing.T) {
	s := newService(t)
	url := serve(t, idemhttp.NewHandler(s)) + "/Nötes/Echo"
	for message, want := range map[string]exchange{
		"hi":   {status: 200, body: `"hi"`},
		"darn": {status: 451, body: `{"title":"Unavailable For Legal Reasons","status":451,"code":"rude","detail":"rude \u003cword\u003e","outcome":"failed","recorded":true,"data":{"Word":"darn"}}`},
	} {
		for i, got := range []exchange{
			post(t, url, text(`{"text":"`+message+`"}`), message),
			post(t, url, chunked("\ufeff{ \"unknown\": 1, \"text\" : \""+message+"\" }\r\n"), `"`+message+`"`),
			post(t, url+"/lookup", text(`{"key":"`+message+`"}`)),
			post(t, url+"/resolve", text(`{"key":"`+message+`"}`)),
		} {
			if got.status != want.status || got.body != want.body || (got.header.Get(idemhttp.HeaderReplayed) == "true") != (i > 0) {
				t.Errorf("request %d got %+v", i, got)
			}
		}
	}
	if runs := s.runs.Load(); runs != 2 {
		t.Errorf("%d runs", runs)
	}
}

func TestBadInput(t *testing.T) {
	s := newService(t, idem.WithUnknownMembersRefused())
	base := serve(t, idemhttp.NewHandler(s, idemhttp.WithMaxRequestBytes(20_000)))
	post(t, base+"/Nötes/Echo", text(`{"text":"first"}`), "used")
	huge := `{"text":"` + strings.Repeat("x", 20_000) + `"}`
	k := []string{"k"}

	for _, c := range []struct {
		path         string
		body         io.Reader
		keys         []string
		status       int
		code, detail string
	}{
		{"", text(`{}`), nil, 400, "missing_key", ""},
		{"", text(`{}`), []string{""}, 400, "bad_key", "empty"},
		{"", text(`{}`), []string{`"open`}, 400, "bad_key", "quote"},
		{"", text(`{}`), []string{"a", "b"}, 400, "bad_key", "several"},
		{"", text(`{}`), []string{"nøkkel"}, 400, "bad_key", "ASCII"},
		{"", text(`{}`), []string{strings.Repeat("k", 256)}, 400, "bad_key", "255"},
		{"", text(`{}`), []string{"used"}, 422, "key_reused", ""},
		{"", text(``), k, 400, "bad_request", "empty"},
		{"", text(`null`), k, 400, "bad_request", "null"},
		{"", text(`{"text":`), k, 400, "bad_request", "cut short"},
		{"", text(`{}{}`), k, 400, "bad_request", "more after"},
		{"", text(`text=a`), k, 400, "bad_request", "invalid character"},
		{"", text(`{"text":1}`), k, 400, "bad_request", `member "text" takes string`},
		{"", text(`{"txet":""}`), k, 400, "bad_request", "txet"},
		{"", text("{\"text\":\"\xff\"}"), k, 400, "bad_request", "UTF-8"},
		{"", text(`{"extra":` + strings.Repeat("[", 11_000)), k, 400, "bad_request", "nested"},
		{"", text(huge), k, 413, "too_large", "20000"},
		{"", chunked(huge), k, 413, "too_large", "20000"},
		{"", text(`{"text":"crash"}`), k, 500, "internal", ""},
		{"x", text(`{}`), k, 404, "no_method", "Echox"},
		{"/", text(`{}`), k, 404, "no_method", ""},
		{"/lookup/x", text(`{}`), k, 404, "no_method", ""},
		{"/lookup", text(`{"key":"k"}`), nil, 404, "no_result", ""},
		{"/lookup", text(`{}`), nil, 400, "missing_key", ""},
		{"/resolve", text(`{"key":"k"}`), nil, 400, "bad_request", "since"},
		{"/resolve", text(`{"key":"k","since":"monday"}`), nil, 400, "bad_request", "RFC 3339"},
		{"/resolve", text(`{"key":"k","since":"2020-01-01T00:00:00Z"}`), nil, 412, "key_expired", ""},
	} {
		got := post(t, base+"/Nötes/Echo"+c.path, c.body, c.keys...)
		var problem struct {
			Status                int
			Code, Detail, Outcome string
		}
		err := json.Unmarshal([]byte(got.body), &problem)
		if err != nil || got.status != c.status || problem.Status != c.status || problem.Code != c.code || problem.Outcome != "unknown" ||
			strings.Contains(got.body, "secret") ||
			!strings.Contains(problem.Detail, c.detail) || got.header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("got %+v; want %d %s %q", got, c.status, c.code, c.detail)
		}
	}
	for record, err := range s.store.Scan(t.Context(), idem.Filter{}) {
		if err != nil || record.ID.Key != "used" {
			t.Errorf("wrote %+v", record)
		}
	}
	if runs := s.runs.Load(); runs != 2 {
		t.Errorf("%d runs, want the first call and the crash", runs)
	}
}

func TestOnlyPOSTRuns(t *testing.T) {
	s, recorder := newService(t), httptest.NewRecorder()
	request := httptest.NewRequest(http.MethodGet, "/N%C3%B6tes/Echo", text(`{}`))
	request.Header.Set(idemhttp.HeaderKey, "k")
	idemhttp.NewHandler(s).ServeHTTP(recorder, request)
	if recorder.Code != 405 || recorder.Header().Get("Allow") != "POST" || s.runs.Load() != 0 {
		t.Errorf("got %+v", recorder)
	}
}

func TestInProgressSaysWhenToRetry(t *testing.T) {
	s := newService(t)
	id := idem.RecordID{Key: "k", Service: echo.Service, Method: echo.Name}
	if _, _, err := s.store.Begin(t.Context(), idem.Claim{Write: idem.Write{ID: id, Token: 1}}); err != nil {
		t.Fatal(err)
	}
	got := post(t, serve(t, idemhttp.NewHandler(s))+"/Nötes/Echo", text(`{}`), "k")
	if got.status != 409 || got.header.Get("Retry-After") != "1" || !strings.Contains(got.body, `"in_progress"`) {
		t.Errorf("got %+v", got)
	}
}

func TestMountsOnAMuxBehindAPrefix(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/Nötes/", idemhttp.NewHandler(newService(t)))
	mux.Handle("/api/v1/", http.StripPrefix("/api/v1", idemhttp.NewHandler(newService(t))))
	mux.Handle("/slash/", http.StripPrefix("/slash/", idemhttp.NewHandler(newService(t))))
	url := serve(t, mux)
	for _, prefix := range []string{"", "/", "/api/v1", "/api/v1/", "/slash", "/api/v1?tenant=a"} {
		if got, err := callEcho(t.Context(), url+prefix, "hi"); got != "hi" || err != nil {
			t.Errorf("%q: got %q, %v", prefix, got, err)
		}
	}
}

func TestTheBodyTimeoutEndsWithABodyThatMiddlewareHasRead(t *testing.T) {
	const timeout = 100 * time.Millisecond
	handler := idemhttp.NewHandler(newService(t), idemhttp.WithBodyTimeout(timeout))
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signed, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(signed))
		handler.ServeHTTP(w, r)
		select {
		case <-r.Context().Done():
			t.Error("the connection's context was cancelled")
		case <-time.After(3 * timeout):
		}
	}))
	if _, err := callEcho(t.Context(), url, "hi"); err != nil {
		t.Error(err)
	}
}
