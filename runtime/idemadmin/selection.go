package idemadmin

// This file makes one action on the rows that an operator has ticked, or on all that pass the filter.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/idemadmin/adminjson"
)

var effectsOnMany = map[string]string{
	"resume": "A worker will run each call again. Steps that have a result will not run again, and an entry is sent with the same key.",
	"settle": "Each caller will be told that there was no effect, and will be none. A call's steps are deleted, and nothing will undo them. " +
		"An entry's answer function will run with the failure.",
	"dismiss": "The calls leave the list, and their outcomes stay unknown. None runs again until its ttl has passed; after that its key is new again. " +
		"An entry is deleted, and its answer function will never run.",
}

var errNeedsFinding = errors.New("an open step may have taken effect, and its provider may have forgotten the key; " +
	"export these calls to reconcile them, or resume them again and say that the step never happened")

// errResumedBefore keeps a change that is made twice from applying its finding to the send that it caused.
var errResumedBefore = errors.New("it has been resumed before, and a send since then may have taken effect; export these calls, and ask the provider anew")

func (x *exchange) selection(ctx context.Context, action string) (batch, error) {
	form := x.r.PostForm
	inForm := func(field, message string) error {
		return &refusal{status: http.StatusUnprocessableEntity, field: field, message: message}
	}
	filter, err := x.place().filterOfCalls()
	calls := x.listed(ctx, filter)
	switch typed := readAnswerForm(form, ""); {
	case err != nil:
		return batch{}, err
	case form.Get("all") != "yes" && !form.Has("call"):
		return batch{}, inForm("all", "no call is chosen: tick some rows, or choose all that match")
	case action == "settle" && (typed.result != "" || typed.code == "" && typed.declared == ""):
		return batch{}, inForm("fail", "many calls can be settled at once only as failed, which needs a code; to give each its own answer, export and apply a file")
	case form.Get("all") != "yes":
		calls = x.ticked(ctx, form["call"])
	}
	return batch{effect: effectsOnMany[action], finish: x.finishSelection, items: func(yield func(item, error) bool) {
		for c, err := range calls {
			var it item
			if err == nil {
				it, err = selected(c, action, form)
			}
			if !yield(it, err) || err != nil {
				return
			}
		}
	}}, nil
}

// finishSelection admits that a call which a filter no longer finds may still need a person, if the filter is on something that changes.
func (x *exchange) finishSelection(_ context.Context, done *adminjson.Change, stopped error) error {
	if done.Already > 0 && x.r.PostForm.Get("all") == "yes" && slices.ContainsFunc([]string{"status", "newer", "last-error", "cause"}, x.place().Has) {
		done.Done += " Those may only have left the filter, so look at the list without it."
	}
	return stopped
}

// ticked yields the calls that rows name, each by its ref, a space and its key.
func (h *handler) ticked(ctx context.Context, rows []string) iter.Seq2[call, error] {
	return func(yield func(call, error) bool) {
		for _, row := range rows {
			ref, key, _ := strings.Cut(row, " ")
			if c, err := h.find(ctx, key, ref); !yield(c, err) || err != nil {
				return
			}
		}
	}
}

// selected fails only for a mistake in the form.
func selected(c call, action string, form url.Values) (item, error) {
	it := item{change: change{call: c}, what: action}
	if !c.NeedsPerson() {
		it.already = true
		return it, nil
	}
	switch action {
	case "resume":
		if c.needsFinding() && c.Progress.Resumed {
			it.skip = errResumedBefore
			return it, nil
		}
		form = neverHappened(c, form)
	case "settle":
		if it.skip = hasKnownEffect(c); it.skip != nil {
			return it, nil //nolint:nilerr // The item carries the reason, and the other calls go on.
		}
	}
	planned, err := prepare(c, action, form)
	switch wrong, inField := errors.AsType[fieldError](err); {
	case inField && action == "settle" && wrong.field == "fail":
		return it, err
	case inField && action == "resume":
		err = errNeedsFinding
	}
	if it.skip = err; err == nil {
		it.change, it.what = planned, describeChange(planned)
	}
	return it, nil
}

// neverHappened returns the findings for a call. The field "never" names steps, and "never-any" stands for every step that needs a finding.
func neverHappened(c call, form url.Values) url.Values {
	findings := url.Values{}
	if c.Progress == nil {
		return findings
	}
	for i, step := range c.Progress.Steps {
		// A step that a worker can finish by itself is left to it, since that is safe even if the operator is wrong.
		if step.NeedsFinding && (form.Has("never-any") || slices.Contains(form["never"], step.Name)) {
			findings.Set(stepPrefix(i)+"never", "yes")
		}
	}
	return findings
}

// hasKnownEffect says why a call must not be failed among many, where nobody has looked at it.
func hasKnownEffect(c call) error {
	if c.Progress != nil && c.Progress.Answer != nil {
		return errors.New("the entry has its answer already; resume it, or settle it by itself")
	}
	if step, found := c.effectiveStep(); found {
		return fmt.Errorf("its step %q has a result; resume it, or undo that step and settle it by itself", step)
	}
	return nil
}

// describeChange names a change without what differs from call to call.
func describeChange(planned change) string {
	c := planned.call
	text := planned.action + " " + cmp.Or(c.Route, c.ID.Service+"."+c.ID.Method)
	for _, given := range planned.answers {
		outcome := "never happened, and will be sent again"
		if given.Answer != nil && given.Answer.Code != "" {
			outcome = fmt.Sprintf("failed with the code %q", given.Answer.Code)
		} else if given.Answer != nil {
			outcome = "succeeded"
		}
		if given.Step == "" {
			text += " as " + outcome
		} else {
			text += fmt.Sprintf("; step %q %s", given.Step, outcome)
		}
		if len(given.LeftOut) > 0 {
			text += ", with zero for " + strings.Join(given.LeftOut, ", ")
		}
	}
	return text
}
