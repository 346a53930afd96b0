package main

// This file is "idemgen ops": its flags, and what each of its commands asks of package idemadmin.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/idemadmin/adminjson"
)

const opsUsage = `Usage:
  idemgen ops -url URL list [FILTERS] [-after POSITION | -before POSITION]
  idemgen ops -url URL show [-step NAME] KEY
  idemgen ops -url URL settle | correct  -result JSON | -error CODE [-data JSON] | -fail CODE  [-message TEXT]  KEY
  idemgen ops -url URL resume [-step-result NAME=JSON] [-step-error NAME=CODE] [-step-never NAME] KEY
  idemgen ops -url URL reopen | dismiss | erase KEY
  idemgen ops -url URL settle -fail CODE | resume [-step-never NAME] | dismiss  -all [FILTERS]
  idemgen ops -url URL export [FILTERS] [FILE]
  idemgen ops -url URL apply FILE
  idemgen ops -url URL erase-scope SCOPE

FILTERS are -status, -service, -method, -outbox, -scope, -older, -newer, -last-error and -cause.
KEY is a call's key, or its key at the provider.
URL is where the service has mounted idemadmin. The variable IDEMGEN_OPS_TOKEN is sent as a bearer token.
`

var (
	selectorFlags = []string{"scope", "service", "method", "outbox", "ref"}
	filterFlags   = []string{"status", "service", "method", "outbox", "scope", "older", "newer", "last-error", "cause"}
	answerFlags   = []string{"result", "error", "data", "fail", "message"}
	stepFlags     = []string{"step-result", "step-error", "step-never"}
	changeFlags   = slices.Concat(selectorFlags, []string{"yes", "version"})
	manyFlags     = slices.Concat(filterFlags, []string{"yes", "all"})

	// opsCommands has the flags that each command takes, besides -url and -json.
	opsCommands = map[string][]string{
		"list":        slices.Concat(filterFlags, []string{"after", "before"}),
		"show":        slices.Concat(selectorFlags, []string{"step"}),
		"settle":      slices.Concat(changeFlags, answerFlags),
		"correct":     slices.Concat(changeFlags, answerFlags),
		"resume":      slices.Concat(changeFlags, stepFlags),
		"reopen":      changeFlags,
		"dismiss":     changeFlags,
		"erase":       changeFlags,
		"export":      filterFlags,
		"apply":       {"yes"},
		"erase-scope": {"yes"},
	}

	// opsOnMany has the flags of the commands that take -all.
	opsOnMany = map[string][]string{
		"settle":  slices.Concat(manyFlags, []string{"error", "data", "fail", "message"}),
		"resume":  slices.Concat(manyFlags, []string{"step-never"}),
		"dismiss": manyFlags,
	}

	opsTextFlags = map[string]string{
		"url":         "the `URL` of the service's page for operators",
		"status":      "only the calls with this `status`",
		"older":       "only the calls that are older than this `age`, such as 90m or 2d",
		"newer":       "only the calls that are newer than this `age`",
		"last-error":  "only the calls whose last error contains this `text`",
		"cause":       "only the calls with the cause of this `ID`, which list prints",
		"after":       "list the calls after this `position`, which the previous page printed",
		"before":      "list the calls before this `position`",
		"step":        "also print the key of the step with this `name`",
		"scope":       "only calls in this `scope`",
		"service":     "only calls of this `service`",
		"method":      "only calls of this `method`",
		"outbox":      "only calls in the outbox with this `name`",
		"ref":         "of several calls with the key, the one with this `ref`",
		"version":     "refuse unless the call still has the `version` that show printed",
		"result":      "the call succeeded, with this result as `JSON`",
		"error":       "the call failed, with the declared error of this `code`",
		"data":        "that error's value as `JSON`, if it has a type",
		"fail":        "the call failed, with this `code`",
		"message":     "the `text` that the caller gets with the failure",
		"step-result": "a started step succeeded: `NAME=JSON`; may be repeated",
		"step-error":  "a started step failed with a declared error: `NAME=CODE`, and then a space and its data, if any; may be repeated",
		"step-never":  "the started step with this `name` never happened; may be repeated",
	}
)

// An operation is one run of "idemgen ops".
type operation struct {
	out   console
	admin *adminClient
	// given has the values of the text flags that were given.
	given            url.Values
	asJSON, yes, all bool
}

func operate(ctx context.Context, out console, args []string) error {
	o := &operation{out: out, given: url.Values{}}
	flags := flag.NewFlagSet("idemgen ops", flag.ContinueOnError)
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
	flags.BoolVar(&o.yes, "yes", false, "make the change without asking")
	flags.BoolVar(&o.all, "all", false, "change every call that needs a person and passes the filters")
	for name, help := range opsTextFlags {
		flags.Func(name, help, func(value string) error {
			if o.given.Has(name) && !slices.Contains(stepFlags, name) {
				return errors.New("the flag is given twice")
			}
			// A shell variable that is not set must not widen a change to every call.
			if strings.TrimSpace(value) == "" && slices.Contains(filterFlags, name) && name != "scope" && name != "outbox" {
				return errors.New("it is empty")
			}
			o.given.Add(name, value)
			return nil
		})
	}
	operands, err := parse(flags, out, args)
	if err == nil {
		err = o.checkArguments(flags, operands)
	}
	if err != nil {
		return err
	}
	if o.admin, err = newAdminClient(o.given.Get("url")); err == nil {
		err = o.run(ctx, operands[0], strings.Join(operands[1:], ""))
	}
	if err != nil {
		return errors.New(terminalText(err.Error())) // It may quote the service, which may quote a caller.
	}
	return nil
}

func (o *operation) checkArguments(flags *flag.FlagSet, operands []string) (err error) {
	if len(operands) == 0 || opsCommands[operands[0]] == nil {
		return fmt.Errorf("ops takes one of the commands %s\n\n%s", strings.Join(slices.Sorted(maps.Keys(opsCommands)), ", "), opsUsage)
	}
	command, count := operands[0], len(operands)-1
	name, takes := command, opsCommands[command]
	switch {
	case o.all && opsOnMany[command] != nil:
		if name, takes = command+" -all", opsOnMany[command]; count > 0 {
			return fmt.Errorf("%s takes filters, and no key", name)
		}
		if o.given.Has("outbox") && strings.TrimSpace(o.given.Get("outbox")) == "" {
			return errors.New("-outbox is empty")
		}
	case o.all:
		return fmt.Errorf("%s does not take -all", command)
	case command == "list" && count > 0:
		return errors.New("list takes no key; to find one, run: idemgen ops -url URL show KEY")
	case command == "erase-scope" && count != 1:
		return errors.New("erase-scope takes one scope")
	case command == "apply" && count != 1, command == "export" && count > 1:
		return fmt.Errorf("%s takes one file", command)
	case count == 0 && opsOnMany[command] != nil:
		return fmt.Errorf("%s takes one key, or -all with filters", command)
	case command != "list" && command != "export" && (count != 1 || operands[1] == ""):
		return fmt.Errorf("%s takes one key; put -- before one that starts with a dash", command)
	}
	flags.Visit(func(f *flag.Flag) {
		if f.Name != "url" && f.Name != "json" && !slices.Contains(takes, f.Name) {
			err = fmt.Errorf("%s does not take -%s", name, f.Name)
		}
	})
	return err
}

func (o *operation) run(ctx context.Context, command, operand string) error {
	switch {
	case command == "list":
		query := o.filter()
		maps.Copy(query, o.pick("after", "before"))
		list, err := ask[adminjson.List](ctx, o.admin, adminRequest{query: query})
		if err != nil {
			return err
		}
		o.print(list.raw, func() { printList(o.out, list.value) })
		return nil
	case command == "export":
		return o.export(ctx, operand)
	case command == "apply":
		return o.apply(ctx, operand)
	case command == "erase-scope":
		return o.change(ctx, adminRequest{form: url.Values{"action": {command}, "scope": {operand}}})
	case o.all:
		form := url.Values{"action": {command}, "all": {"yes"}, "never": o.given["step-never"]}
		maps.Copy(form, o.pick(answerFlags...))
		return o.change(ctx, adminRequest{query: o.filter(), form: form})
	}
	link, err := o.findOne(ctx, operand)
	if err != nil {
		return err
	}
	maps.Copy(link, o.pick("step"))
	call, err := ask[adminjson.Call](ctx, o.admin, adminRequest{query: link})
	if err != nil {
		return err
	}
	if command == "show" {
		if call.value.StepWarning != "" && call.value.StepKey == "" {
			return errors.New(call.value.StepWarning)
		}
		o.print(call.raw, func() { printCall(o.out, call.value) })
		return nil
	}
	// The same command may be run twice, as by a script that was interrupted.
	if call.value.Resumed && len(o.given["step-never"]) > 0 && len(o.given["version"]) == 0 {
		return errors.New("the call has been resumed before, and a send since then may have taken effect; " +
			"show it, ask the provider anew, and add the -version that show printed")
	}
	form := url.Values{"action": {command}, "version": {call.value.Version}}
	maps.Copy(form, o.pick(answerFlags...))
	maps.Copy(form, o.pick("version"))
	if err := o.addFindings(form, call.value.Steps); err != nil {
		return err
	}
	return o.change(ctx, adminRequest{query: link, form: form})
}

// pick returns those of the named flags that were given. The handler has the same names for them.
func (o *operation) pick(names ...string) url.Values {
	picked := maps.Clone(o.given)
	maps.DeleteFunc(picked, func(name string, _ []string) bool { return !slices.Contains(names, name) })
	return picked
}

// filter returns the query for the filters that were given.
func (o *operation) filter() url.Values {
	query := o.pick(filterFlags...)
	if query.Has("scope") && query.Get("scope") == "" {
		query.Set("unscoped", "yes")
	}
	return query
}

// findOne returns the query that names the one call which has the key and fits the flags.
func (o *operation) findOne(ctx context.Context, key string) (url.Values, error) {
	found, err := ask[adminjson.List](ctx, o.admin, adminRequest{query: url.Values{"key": {key}}})
	if err != nil {
		return nil, err
	}
	all := found.value.Calls
	fitting := slices.DeleteFunc(slices.Clone(all), func(c adminjson.Summary) bool {
		return slices.ContainsFunc(selectorFlags, func(name string) bool { return o.given.Has(name) && o.given.Get(name) != selector(c, name) })
	})
	switch {
	case len(fitting) == 1:
		return fitting[0].Query(), nil
	case len(all) == 0:
		return nil, fmt.Errorf("no call has the key %q: it has not arrived or committed so far, or its record has expired", key)
	case len(fitting) == 0:
		return nil, fmt.Errorf("no call with the key %q fits the flags; these would:\n%s", key, choices(all))
	}
	return nil, fmt.Errorf("the key %q names %d calls; choose one with its flags:\n%s", key, len(fitting), choices(fitting))
}

// selector returns the value that a flag must have in order to choose the call.
func selector(c adminjson.Summary, flag string) string {
	return map[string]string{"scope": c.Scope, "service": c.Service, "method": c.Method, "outbox": c.Outbox, "ref": c.Ref}[flag]
}

// addFindings gives each step flag to the step that it names. A name may itself have a "=", so the longest that fits counts.
func (o *operation) addFindings(form url.Values, steps []adminjson.Step) error {
	for _, name := range stepFlags {
		for _, text := range o.given[name] {
			at, value := -1, ""
			for i, step := range steps {
				rest, fits := strings.CutPrefix(text, step.Name+"=")
				if name == "step-never" {
					rest, fits = "yes", text == step.Name
				}
				if fits && (at < 0 || len(step.Name) > len(steps[at].Name)) {
					at, value = i, rest
				}
			}
			field := fmt.Sprintf("step%d-%s", at, strings.TrimPrefix(name, "step-"))
			if at < 0 || form.Has(field) {
				return fmt.Errorf("-%s %q must name, once, a step that the call has started; show lists those", name, text)
			}
			if code, data, hasData := strings.Cut(value, " "); name == "step-error" && hasData {
				value, form[fmt.Sprintf("step%d-data", at)] = code, []string{data}
			}
			form.Set(field, value)
		}
	}
	return nil
}

func (o *operation) print(raw []byte, forPerson func()) {
	if o.asJSON {
		o.out.printf("%s", terminalText(string(raw))) // Its escapes mean the same in JSON.
	} else {
		forPerson()
	}
}
