package idemtest

// This file judges the answer that a call ends with.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/idemgen/idemgen/runtime/idem"
)

// lockedText is how SQLite says that a write has waited too long.
const lockedText = "database is locked"

// checkAnswer fails unless the answer is the one that the case wants, or one that the fault explains.
func (t *trial) checkAnswer(answer idem.Response) error {
	problem, log := answer.Problem, strings.TrimSpace(t.log.String())
	final := problem != nil && problem.Recorded
	switch {
	case !t.store.used.Load() && problem == nil:
		return errors.New("the server did not use the store that NewServer was given")
	case t.resolved && final && problem.Is(idem.ErrAborted), !t.resolved && t.isUsualAnswer(problem):
		return nil
	case final && problem.Is(idem.ErrIndeterminate) && t.store.lapsed.Load():
		return nil // The method has rerun=false.
	case final && t.isAtAction():
		return nil // A handler may give up when its action fails, as long as the answer is true.
	case strings.Contains(log, lockedText):
		return fmt.Errorf("the database was locked: %s. The server logged:\n%s", adviceLocked, log)
	case t.recovered && t.healthy != nil:
		return fmt.Errorf("a worker finished the call with %s, unlike a call without faults. %s", describe(answer), adviceBare)
	case t.WantErr != nil:
		return fmt.Errorf("sent again without faults, the call got %s, and the case wants the final error %q", describe(answer), t.WantErr.Error())
	case log != "":
		return fmt.Errorf("sent again without faults, the call got %s. The server logged:\n%s", describe(answer), log)
	}
	return fmt.Errorf("sent again without faults, the call got %s; Check needs one that succeeds, unless the case has a WantErr", describe(answer))
}

// isUsualAnswer reports whether a call without faults ends so. A nil problem is a success.
func (t *trial) isUsualAnswer(problem *idem.Problem) bool {
	if t.WantErr == nil || problem == nil {
		return t.WantErr == nil && problem == nil
	}
	return problem.Recorded && (t.healthy == nil || t.healthy.code == problem.Code)
}

func codeOf(problem *idem.Problem) string {
	if problem == nil {
		return ""
	}
	return problem.Code
}

func describe(response idem.Response) string {
	if response.Problem != nil {
		return fmt.Sprintf("the error %q", response.Problem)
	}
	return fmt.Sprintf("the result %.200q", response.Body)
}
