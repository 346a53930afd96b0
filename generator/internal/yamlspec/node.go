package yamlspec

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/yamldoc"
)

// keysOf lists the keys of each kind of mapping. The JSON Schema must have the same.
var keysOf = map[string][]string{
	"spec":    {"version", "package", "types", "services"},
	"type":    {"doc", "fields", "enum"},
	"field":   {"doc", "type", "fingerprint"},
	"service": {"doc", "name", "dedupe", "retry", "errors", "methods", "allow", "outbox"},
	"error":   append([]string{"doc", "message"}, model.ErrorOptions...),
	"method":  {"doc", "name", "request", "response", "dedupe", "retry"},
}

// object reads a mapping of one of the kinds in keysOf.
func (r *reader) object(n *yaml.Node, kind string) yamldoc.Object {
	entries := r.Entries(n, "this "+kind)
	if kind == "spec" { // Keys such as x-common are a place for anchors.
		entries = slices.DeleteFunc(entries, func(e yamldoc.Entry) bool { return strings.HasPrefix(e.Name, "x-") })
	}
	return r.Object(entries, kind, keysOf[kind]...)
}

// option reads a scalar for the model to check. Booleans may be capitalized, as YAML allows.
func (r *reader) option(e yamldoc.Entry) (model.Option, bool) {
	opt := model.Option{Name: e.Name, Value: r.Text(e), Pos: r.Pos(e.Key)}
	if e.Name == "rerun" || e.Name == "record" {
		opt.Value = strings.ToLower(opt.Value)
	}
	return opt, e.Value.Kind == yaml.ScalarNode
}

// decl gives the Go name, the doc and the position of what e declares.
func (r *reader) decl(e yamldoc.Entry, doc yamldoc.Entry) model.Decl {
	if model.Camel(e.Name) == "" {
		r.Problemf(e.Key, "%q has no letter or digit to make a Go name of; rename it", e.Name)
	}
	return model.Decl{Name: model.Exported(e.Name), Doc: r.Text(doc), Pos: r.Pos(e.Key)}
}
