package idemadmin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/idemgen/idemgen/runtime/idemops"
)

// explain says in plain words how a call stands, and what to do about it.
func explain(c call) (meaning, advice string) {
	const findOut = "Make sure that the process that ran it is gone, find out what happened from the system that has the effect, and settle it."
	if c.Dismissed {
		return "It may have taken effect, and nothing will run it again. It is off the list, and its record will expire.", ""
	}
	switch c.Status {
	case idemops.Succeeded:
		return "It went through.", ""
	case idemops.Failed:
		return "It did not go through, and it never will.", ""
	case idemops.Aborted:
		return "Its caller gave up on it before it ran, and it never will.", ""
	case idemops.Erased:
		return "It had an answer, which has been erased. It can't run again.", "Look in the application's own tables."
	case idemops.InDoubt:
		return "It failed, but an earlier attempt did not finish and may have taken effect. Nothing will run it again.", findOut
	case idemops.Indeterminate:
		if c.method.mayRerun(c.Call) {
			return "It started and did not finish, so it may have taken effect. Nothing will run it again.",
				findOut + " Or reopen it, so that the caller's next retry runs it again."
		}
		return "It started and did not finish, so it may have taken effect. Nothing will run it again.", findOut
	case idemops.Lapsed:
		if c.method.mayRerun(c.Call) {
			return "An attempt did not finish, so it may have taken effect. A retry with the same key would run it again.",
				"Have the caller retry. If the caller has gone, find out what happened, and settle it."
		}
		return "An attempt did not finish, so it may have taken effect.", findOut
	case idemops.InProgress:
		if c.Progress != nil && c.Progress.Waiting {
			return explainWaiting(c), ""
		}
		if c.Progress != nil {
			return "It has not finished yet, and a worker is running it or will run it again.", "Wait. If it has a last error, remove the cause of that."
		}
		return "It is running.", "Wait, at most for its handler-timeout and its lease."
	case idemops.Stuck:
		return explainStuck(c)
	}
	return "Its stored answer is corrupt, or comes from a later version of idemgen.", "Look in the application's own tables."
}

func explainWaiting(c call) string {
	until := timeText(c.Progress.Due)
	if c.Outbox != "" && c.Progress.LastError != "" {
		return "Its callee has the call and no answer yet, and will be asked again at " + until + ". It needs nobody."
	}
	if c.Outbox != "" {
		return "It waits for its send time, which is " + until + ". It needs nobody."
	}
	var topics []string
	for _, step := range c.Progress.Steps {
		if step.Answer == nil && step.Topic != "" {
			topics = append(topics, strconv.Quote(step.Topic))
		}
	}
	if topics == nil {
		return "It sleeps until " + until + ". It needs nobody."
	}
	return "It waits for a signal on " + strings.Join(topics, " or ") + ", at most until " + until + ". It needs nobody."
}

func explainStuck(c call) (meaning, advice string) {
	const midStep = "It stopped midway, and no worker will run it again. A step has started and has no result, so that may have taken effect."
	switch {
	case c.Outbox != "" && c.Progress.Answer != nil:
		return "It has its answer, but no answer function has handled that, and no worker will try again.",
			"Remove the cause of the last error, and resume it. Erase it only if its answer function should never run."
	case c.Progress.KeyExpired:
		return "It was queued, and its key is too old to send again. It may have reached the callee.",
			"Look its key up at the callee, and settle it with what you find. If it never arrived, settle it as failed and queue a new call."
	case c.Outbox != "":
		return "It was queued, and no worker will send it again. It may have reached the callee.",
			"If the last error has a cause that you can remove, do so and resume it. Otherwise look its key up at the callee, and settle it."
	case c.needsFinding() && c.Progress.Resumed:
		return midStep, "It has been resumed before, so it may have been sent since. Look the step's key up at its provider anew, and resume the call with what you find."
	case c.needsFinding():
		return midStep, "Look the step's key up at its provider, and resume the call with what you find."
	case len(c.openSteps()) > 0:
		return midStep, "Remove the cause of the last error, and resume it. The step needs no finding, since a worker can finish it safely."
	}
	return "It stopped midway, and no worker will run it again.",
		"Remove the cause of the last error, and resume it. Or finish or undo its steps by hand, and settle it."
}

func (c call) needsFinding() bool {
	return c.Progress != nil && slices.ContainsFunc(c.Progress.Steps, func(step idemops.Step) bool { return step.NeedsFinding })
}

// openSteps returns the outside calls that have started and have no result.
func (c call) openSteps() []idemops.Step {
	if c.Progress == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Progress.Steps), func(step idemops.Step) bool { return step.Kind != idemops.StepCall || step.Answer != nil })
}

// effectiveStep returns the name of a step whose result may stand for an effect outside the store.
func (c call) effectiveStep() (name string, found bool) {
	if c.Progress == nil {
		return "", false
	}
	for _, step := range c.Progress.Steps {
		// A sleep has no effect, but a wait may have been told of a payment.
		outside := step.Kind == idemops.StepCall || step.Kind == idemops.StepGiven || step.Topic != ""
		if step.Signal != nil || outside && step.Answer != nil && step.Answer.Failure == nil {
			return step.Name, true
		}
	}
	return "", false
}

// possibleActions returns the actions that suit a call, the most usual first.
func (c call) possibleActions() []string {
	stuck, uncertain := c.Status == idemops.Stuck, c.Status == idemops.Indeterminate || c.Status == idemops.Lapsed || c.Status == idemops.InDoubt
	answeredEntry := stuck && c.Progress.Answer != nil
	possible := []string{}
	add := func(action string, suits bool) {
		if suits {
			possible = append(possible, action)
		}
	}
	add("resume", answeredEntry || stuck && !c.Progress.KeyExpired)
	add("settle", stuck || uncertain)
	add("correct", c.Settled)
	add("reopen", c.Status == idemops.Indeterminate && c.method.mayRerun(c.Call))
	add("dismiss", c.CheckDismiss() == nil)
	add("erase", answeredEntry || !c.BlocksErasure() && c.Status != idemops.Erased && c.Status != idemops.Aborted)
	return possible
}
