package idemadmin

// This file turns what an operator types into an answer.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/internal/catalog"
	"github.com/idemgen/idemgen/runtime/internal/jsonwire"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// An answerForm is an answer as it was typed. It has one of result, declared and code.
type answerForm struct {
	result         string
	declared, data string // These are a declared error's code, and its value if it has a type.
	code, message  string // These are the arguments of [idem.Fail].
}

func readAnswerForm(form url.Values, prefix string) answerForm {
	field := func(name string) string { return strings.TrimSpace(form.Get(prefix + name)) }
	return answerForm{field("result"), field("error"), field("data"), field("fail"), field("message")}
}

// answer checks the form against a method, which is nil if this program does not have it.
func (f answerForm) answer(method *catalog.Method, parseResult func([]byte) (idemops.Answer, error)) (idemops.Answer, error) {
	switch {
	case f == answerForm{}:
		return idemops.Answer{}, errors.New("no answer is given: it needs a result, a declared error, or a failure with a code and a message")
	case f == answerForm{result: f.result}:
		answer, err := parseResult(jsonwire.Trim([]byte(f.result)))
		if err != nil {
			return answer, fmt.Errorf("the result is refused: %s", strings.TrimPrefix(err.Error(), "json: "))
		}
		return answer, nil
	case f.declared != "" && f == answerForm{declared: f.declared, data: f.data}:
		return f.declaredError(method)
	case f == answerForm{code: f.code, message: f.message}:
		return f.otherFailure(method)
	}
	return idemops.Answer{}, errors.New("the answer is given in more than one way: choose a result, a declared error with its data, or a failure with its message")
}

func findError(method *catalog.Method, code string) (found *catalog.Error, codes []string) {
	if method == nil {
		return nil, nil
	}
	for i, declared := range method.Errors {
		if codes = append(codes, declared.Code); declared.Code == code {
			found = &method.Errors[i]
		}
	}
	return found, codes
}

// declaredError returns the failure exactly as a handler would have recorded it.
func (f answerForm) declaredError(method *catalog.Method) (_ idemops.Answer, err error) {
	declared, codes := findError(method, f.declared)
	var data []byte
	switch {
	case declared == nil:
		return idemops.Answer{}, fmt.Errorf("the method declares no error %.100q; it has %s", f.declared, cmp.Or(strings.Join(codes, ", "), "none"))
	case declared.Type == nil && f.data != "":
		return idemops.Answer{}, fmt.Errorf("the error %q takes no data", f.declared)
	case declared.Type != nil && f.data == "":
		return idemops.Answer{}, fmt.Errorf("the error %q needs data, such as %s", f.declared, exampleOf(declared.Type))
	case declared.Type != nil:
		if data, err = normalize(jsonwire.Trim([]byte(f.data)), declared.Type); err != nil {
			return idemops.Answer{}, fmt.Errorf("the error's data is refused: %s", strings.TrimPrefix(err.Error(), "json: "))
		}
	}
	restored := declared.Restore(data)
	if restored == nil {
		return idemops.Answer{}, fmt.Errorf("a caller could not make the error %q of this data", f.declared)
	}
	return idemops.Answer{Failure: &idem.Problem{Status: declared.Status, Code: declared.Code, Detail: restored.Error(), Data: data}}, nil
}

func (f answerForm) otherFailure(method *catalog.Method) (idemops.Answer, error) {
	failure := idem.ProblemOf(idem.Fail(f.code, f.message))
	switch declared, _ := findError(method, f.code); {
	case f.code == "" || f.message == "" || !utf8.ValidString(f.code+f.message):
		return idemops.Answer{}, errors.New("a failure needs both a code and a message, in UTF-8")
	case declared != nil:
		return idemops.Answer{}, fmt.Errorf("%q is a declared error, so give it as one", f.code)
	}
	return idemops.Answer{Failure: failure}, reply.CheckFailure(failure.Code, failure.Status)
}

// parseResult reads a method's result. One in a binary codec is a JSON string in base64,
// unless that codec has a form of its own.
func parseResult(method *catalog.Method, text []byte) (answer idemops.Answer, err error) {
	if method == nil {
		return idemops.Answer{}, errors.New("this program does not have the method, so it can't check a result; " +
			"use the page of the program that has it, which for an outbox needs idemadmin.WithWorker")
	}
	answer.Codec = method.CodecName
	switch own, hasText := method.Codec.(catalog.AnswerText); {
	case hasText:
		parsed, err := own.ParseAnswer(text)
		if err == nil && parsed.Failed() {
			answer.Failure = &idem.Problem{Status: parsed.Status, Code: parsed.Code, Detail: parsed.Detail, Data: parsed.Body}
		} else {
			answer.Result = parsed.Body
		}
		return answer, err
	case method.Codec == nil && method.Type != nil:
		answer.Result, err = normalize(text, method.Type)
	case method.Check == nil:
		err = fmt.Errorf("the page can't check a result in the codec %q", method.CodecName)
	case json.Unmarshal(text, &answer.Result) != nil:
		err = fmt.Errorf("the method has the codec %q, so give the encoded result as a JSON string in base64", method.CodecName)
	default:
		err = method.Check(answer.Result)
	}
	return answer, err
}

// parseStepResult can ask only for JSON, since a step's type is known only while it runs.
// The worker checks the rest, and makes the call stuck again if the result does not fit.
func parseStepResult(text []byte) (idemops.Answer, error) {
	return idemops.Answer{Result: text}, jsonwire.Decode(text, new(json.RawMessage))
}
