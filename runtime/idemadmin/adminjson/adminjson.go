// Package adminjson is the JSON with which the handler of package idemadmin answers a request that
// accepts application/json. "idemgen ops" reads it, and prints it as it is when given -json.
package adminjson

import (
	"encoding/json"
	"net/url"
	"time"
)

// A List is a page of the calls that need a person, or else the calls that have one key.
type List struct {
	// Counts has the number of calls for each status that needs a person. A search for a key has none.
	Counts map[string]int64 `json:"counts,omitzero"`
	Calls  []Summary        `json:"calls"`
	// Matching counts the calls on all pages that pass the filter, and Causes has the largest groups among them.
	Matching int64   `json:"matching,omitempty"`
	Causes   []Cause `json:"causes,omitempty"`
	// Next is the parameter "after" of the next page, and Previous the parameter "before" of the previous one, if there is one.
	Next     string `json:"next,omitempty"`
	Previous string `json:"previous,omitempty"`
}

// A Cause is a group of calls that have one status and method, and last errors that are alike.
type Cause struct {
	// ID is the parameter "cause" that selects the group.
	ID      string `json:"id"`
	Status  string `json:"status"`
	Service string `json:"service"`
	Method  string `json:"method"`
	Route   string `json:"route,omitempty"`
	Outbox  string `json:"outbox,omitempty"`
	Error   string `json:"error,omitempty"`
	Calls   int64  `json:"calls"`
}

// A Summary is what a list shows of a call.
type Summary struct {
	Key     string `json:"key"`
	Scope   string `json:"scope"`
	Service string `json:"service"`
	Method  string `json:"method"`
	Route   string `json:"route,omitempty"`
	Outbox  string `json:"outbox,omitempty"`
	// Ref tells the call from the others that have its key.
	Ref       string    `json:"ref"`
	Status    string    `json:"status"`
	Created   time.Time `json:"created"`
	LastError string    `json:"last_error,omitempty"`
}

// Query returns the parameters with which a URL names the call.
func (s Summary) Query() url.Values { return url.Values{"key": {s.Key}, "ref": {s.Ref}} }

// A Call is all that is known of one call.
type Call struct {
	Summary
	// Version is sent back with a change, which is refused if the call has changed since.
	Version string    `json:"version"`
	Meaning string    `json:"meaning"`
	Advice  string    `json:"advice,omitempty"`
	Actions []string  `json:"actions"`
	Expires time.Time `json:"expires,omitzero"`

	Answer *Answer `json:"answer,omitempty"`
	// Settled is set if an operator gave the answer.
	Settled bool `json:"settled,omitempty"`
	// QuietAt is set while a request may be on its way. Until then, nobody may say that the call had no effect.
	QuietAt time.Time `json:"quiet_at,omitzero"`

	// Request and the fields beside it are set for an unfinished steps call or an outbox's entry.
	Request  json.RawMessage `json:"request,omitempty"`
	Steps    []Step          `json:"steps,omitempty"`
	Attempts int             `json:"attempts,omitempty"`
	Due      time.Time       `json:"due,omitzero"`
	Deadline time.Time       `json:"deadline,omitzero"`

	// Resumed says that an operator has resumed the call before, so it may have been sent since an earlier finding.
	Resumed bool `json:"resumed,omitempty"`

	// Waiting says that the call waits until Due, for a signal or a time. Note is what its callers are told meanwhile.
	Waiting bool            `json:"waiting,omitempty"`
	Note    json.RawMessage `json:"note,omitempty"`

	// KnownSteps has the names that the handler is known to use, apart from those in Steps.
	KnownSteps []StepKey `json:"known_steps,omitempty"`

	// Step is the step that the operator asked about. StepKey is its key, and StepUUID is that key as uuidkey.Of gives it.
	// StepWarning is set if the name is not known. One that is nearly a known name gets no key.
	Step        string `json:"step,omitempty"`
	StepKey     string `json:"step_key,omitempty"`
	StepUUID    string `json:"step_uuid,omitempty"`
	StepWarning string `json:"step_warning,omitempty"`

	// ExampleResult and DeclaredErrors say what an answer may be.
	ExampleResult  json.RawMessage `json:"example_result,omitempty"`
	DeclaredErrors []DeclaredError `json:"declared_errors,omitempty"`
}

// A Step is what a steps call has recorded under a name.
type Step struct {
	Name    string    `json:"name"`
	Kind    string    `json:"kind"`
	Key     string    `json:"key,omitempty"`
	UUID    string    `json:"uuid,omitempty"`
	Answer  *Answer   `json:"answer,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`

	// TakesFinding is set if an operator may say what came of the step.
	// NeedsFinding is set if the call can't be resumed without that.
	TakesFinding  bool            `json:"takes_finding,omitempty"`
	NeedsFinding  bool            `json:"needs_finding,omitempty"`
	ExampleResult json.RawMessage `json:"example_result,omitempty"`

	// Topic is what a step of the kind "wait" waits for, unless it only sleeps. Wakes is its deadline.
	Topic string    `json:"topic,omitempty"`
	Wakes time.Time `json:"wakes,omitzero"`
	// Signal has come for a call that is stuck, and no run has taken it.
	Signal json.RawMessage `json:"signal,omitempty"`
}

// A StepKey is the key by which a provider knows a step.
type StepKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
	UUID string `json:"uuid"`
}

// An Answer has a result, or else a failure's members.
type Answer struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Code    string          `json:"code,omitempty"`
	Status  int             `json:"status,omitempty"`
	Message string          `json:"message,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// A DeclaredError is a failure that the call's method declares.
type DeclaredError struct {
	Code        string          `json:"code"`
	ExampleData json.RawMessage `json:"example_data,omitempty"`
}

// A Change is an action that waits for its confirmation, or has been made.
type Change struct {
	Action  string        `json:"action"`
	Call    *Summary      `json:"call,omitempty"`
	Effect  string        `json:"effect"`
	Answers []GivenAnswer `json:"answers,omitempty"`

	// Count is how many calls a change to many will change, or has changed, and Changes sorts them by what is done.
	// Skipped sorts the calls that it leaves alone by the reason. Already counts those that need nobody any more.
	Count   int     `json:"count,omitempty"`
	Changes []Tally `json:"changes,omitempty"`
	Skipped []Tally `json:"skipped,omitempty"`
	Already int     `json:"already,omitempty"`

	// Zeros has the members that a result leaves out, and that would be recorded as zeros.
	// If there are any, the confirmation needs the field zeros=shown.
	Zeros []string `json:"zeros,omitempty"`

	// Confirm has the fields to add to the request, beside confirm=yes. They hold the change to the
	// calls that were shown, and make a repeated confirmation get the answer of the first.
	Confirm map[string]string `json:"confirm,omitempty"`

	// These are empty until the change has been made.
	Done     string    `json:"done,omitempty"`
	Operator string    `json:"operator,omitempty"`
	At       time.Time `json:"at,omitzero"`
}

// A Tally counts calls, and names the first few.
type Tally struct {
	What  string    `json:"what"`
	Count int       `json:"count"`
	Calls []Summary `json:"calls"`
}

// A GivenAnswer is an answer as it will be recorded, for the call or for one of its steps.
type GivenAnswer struct {
	Step string `json:"step,omitempty"`
	// Answer is nil for a step that never happened.
	Answer *Answer `json:"answer"`
	// LeftOut has the members that the result does not give, and that its reader gets as zeros.
	LeftOut []string `json:"left_out,omitempty"`
}

// A Refusal is the body of any response whose status is not 200.
type Refusal struct {
	Error string `json:"error"`
	// Details has a line for each row of a file, or each call, that caused it.
	Details []string `json:"details,omitempty"`
}
