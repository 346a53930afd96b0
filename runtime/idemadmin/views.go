package idemadmin

// This file holds what the templates show. Each view is a value of package adminjson, with what only the page needs.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/idemadmin/adminjson"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/waiting"
)

type listView struct {
	adminjson.List
	// From and To number the page's calls among those that match.
	From int64 `json:"-"`
	To   int64 `json:"-"`
	// Done is the change that has led here, if any.
	Done *adminjson.Change `json:"-"`
	typedForm
}

func (v listView) title() string { return plural(int(v.Matching), "call") + " to deal with" }

type searchView struct {
	adminjson.List
	Key       string `json:"-"`
	IsStepKey bool   `json:"-"`
}

func (v searchView) title() string { return "Search for " + v.Key }

type callView struct {
	adminjson.Call
	HasStepKeys bool `json:"-"`
	// Done is the change that has led here, if any.
	Done *adminjson.Change `json:"-"`
	typedForm
}

func (v callView) title() string { return v.Key + ", " + words(v.Status) }

// A typedForm is a form that comes back to the operator, because it was refused or its confirmation was cancelled.
type typedForm struct {
	Typed   url.Values `json:"-"`
	Refusal string     `json:"-"`
	// Field is the field that the refusal is about, if there is one.
	Field string `json:"-"`
}

// Problem returns the refusal if it is about a field.
func (f typedForm) Problem(field string) string {
	if f.Field != field {
		return ""
	}
	return f.Refusal
}

// An answerFormView is the fields for one answer, whose names start with Prefix.
type answerFormView struct {
	Call    callView
	Prefix  string
	Example json.RawMessage
}

// Typed returns what the operator had typed into a field.
func (f answerFormView) Typed(name string) string { return f.Call.Typed.Get(f.Prefix + name) }

// Problem returns the refusal if it is about a field.
func (f answerFormView) Problem(name string) string { return f.Call.Problem(f.Prefix + name) }

type changeView struct {
	adminjson.Change
	// Typed has the form's values, which the confirmation sends again.
	Typed url.Values `json:"-"`
}

func (v changeView) title() string {
	switch {
	case v.Done != "":
		return v.Call.Key + ", finished"
	case v.Call != nil:
		return fmt.Sprintf("Confirm: %s %s", v.Action, v.Call.Key)
	}
	return fmt.Sprintf("Confirm: %s, %s", v.Action, plural(v.Count, "call"))
}

type failureView adminjson.Refusal

func (failureView) title() string { return "That did not work" }

func (s *store) summarize(c waiting.Call) adminjson.Summary {
	scope := c.ID.Scope
	if !utf8.ValidString(scope) { // JSON would turn different scopes into the same text.
		scope = strconv.Quote(scope)
	}
	return adminjson.Summary{
		Key: c.ID.Key, Scope: scope, Service: c.ID.Service, Method: c.ID.Method, Route: c.Route, Outbox: c.Outbox,
		Ref: s.refOf(c), Status: c.Status, Created: c.Created.UTC(), LastError: c.LastError,
	}
}

func (x *exchange) describe(c call) callView {
	view := callView{HasStepKeys: c.Outbox == "", Call: adminjson.Call{
		Summary: c.summary(), Version: c.Version, Actions: []string{}, Expires: c.Expires.UTC(), Settled: c.Settled,
	}}
	view.Meaning, view.Advice = explain(c)
	if !x.readOnly {
		view.Actions = c.possibleActions()
	}
	if c.Status != idemops.InProgress && !c.Settled {
		view.QuietAt = c.QuietAt.UTC()
	}
	if c.Status == idemops.Succeeded || c.Answer.Failure != nil {
		view.Answer = formatAnswer(c.method, &c.Answer)
	}
	if c.method != nil {
		view.ExampleResult = exampleResult(c.method)
		for _, declared := range c.method.Errors {
			rule := engine.RuleOf(declared)
			view.DeclaredErrors = append(view.DeclaredErrors, adminjson.DeclaredError{Code: rule.Code, ExampleData: exampleOf(rule.Type)})
		}
	}
	if p := c.Progress; p != nil {
		view.Request, view.Attempts, view.Due, view.Deadline = asJSON(p.Request), p.Attempts, p.Due.UTC(), p.Deadline.UTC()
		view.Answer, view.Waiting, view.Note, view.Resumed = cmp.Or(view.Answer, formatAnswer(c.method, p.Answer)), p.Waiting, asJSON(p.Note), p.Resumed
		for _, step := range p.Steps {
			view.Steps = append(view.Steps, describeStep(c, step))
		}
	}
	if view.HasStepKeys {
		x.addStepKeys(&view.Call, c, x.r.URL.Query().Get("step"))
	}
	return view
}

func describeStep(c call, step idemops.Step) adminjson.Step {
	view := adminjson.Step{
		Name: step.Name, Kind: string(step.Kind), Answer: formatAnswer(nil, step.Answer), Started: step.Started.UTC(), Ended: step.Ended.UTC(),
		TakesFinding: step.TakesFinding(), NeedsFinding: step.NeedsFinding, ExampleResult: json.RawMessage(step.Example),
		Topic: step.Topic, Wakes: step.Wakes.UTC(), Signal: asJSON(step.Signal),
	}
	if step.Kind == idemops.StepCall || step.Kind == idemops.StepGiven {
		key := stepKeyOf(c, step.Name)
		view.Key, view.UUID = key.Key, key.UUID
	}
	return view
}
