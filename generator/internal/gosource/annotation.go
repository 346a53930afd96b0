package gosource

import (
	"slices"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

// An annotation is what the directives above one interface or method say.
type annotation struct {
	doc        string
	first      *directive // nil if there is no directive
	named      *directive // the service or method directive, if there is one
	outbox     *directive
	wireName   model.Option
	settings   model.Settings
	errors     []directive
	allowances []model.Allowance
}

// add takes in one directive, and reports one that may be given only once and is repeated.
func (a *annotation) add(d directive, problems *diag.List) {
	if a.first == nil {
		a.first, a.settings = &d, model.Settings{}
	}
	switch d.verb {
	case "dedupe", "retry":
		a.settings.Set(d.verb, d.pos, d.options, problems)
	case "error":
		d.options = d.only(problems, model.ErrorOptions...)
		a.errors = append(a.errors, d)
	case "allow":
		a.allowances = append(a.allowances, d.allowed...)
	case "outbox":
		if a.outbox != nil {
			problems.Addf(d.pos, "%s%s is already given at %s; remove one", directivePrefix, d.verb, problems.Where(a.outbox.pos))
		}
		d.only(problems)
		a.outbox = &d
	default:
		if a.named != nil {
			problems.Addf(d.pos, "%s%s is already given at %s; remove one", directivePrefix, d.verb, problems.Where(a.named.pos))
		}
		a.named = &d
		for _, opt := range d.only(problems, "name") {
			a.wireName = opt
		}
	}
}

// only returns the options of d that are allowed, and reports the others.
func (d directive) only(problems *diag.List, allowed ...string) []model.Option {
	var kept []model.Option
	for _, opt := range d.options {
		switch {
		case !slices.Contains(allowed, opt.Name):
			problems.Addf(opt.Pos, "%s has no option %q; %s", d.verb, opt.Name, diag.Hint(opt.Name, allowed))
		case slices.ContainsFunc(kept, func(k model.Option) bool { return k.Name == opt.Name }):
			problems.Addf(opt.Pos, "%s is set twice; remove one", opt.Name)
		default:
			kept = append(kept, opt)
		}
	}
	return kept
}
