// Package yamlspec reads services, and the types that they use, from a YAML spec.
package yamlspec

import (
	"cmp"
	"go/token"
	"go/types"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
)

type reader struct {
	path     string
	problems *diag.List
	pkg      *types.Package

	declared  map[string]*model.Type // by name as typed, and by Go name
	typeNames []string               // every name that a field may have as its type
}

// Read reads the spec at path, in a folder whose Go files are in the given package, if it has any.
// It returns nil if the spec is too broken to be validated.
func Read(path, folderPackage string, problems *diag.List) *model.File {
	text, err := readLimited(path)
	if err != nil {
		problems.Addf(token.Position{Filename: path}, "%v; name a spec that can be read", err)
		return nil
	}
	return Parse(path, text, folderPackage, problems)
}

// Parse is [Read] for text that has been read.
func Parse(path string, text []byte, folderPackage string, problems *diag.List) *model.File {
	r := &reader{path: path, problems: problems, declared: map[string]*model.Type{}}
	root := r.parse(text)
	if root == nil {
		return nil
	}
	spec := r.object(root, "spec")
	if root.Kind != yaml.MappingNode {
		return nil
	}
	if version := spec["version"]; version.key == nil {
		r.problemf(root, "the spec has no version; add version: 1")
	} else if r.text(version) != "1" {
		r.problemf(version.key, "version %q is not one that this idemgen reads; write version: 1, or update idemgen", version.value.Value)
		return nil
	}
	r.pkg = types.NewPackage("spec", r.packageName(root, spec["package"], folderPackage))

	before := problems.Len()
	file := &model.File{Source: path, Package: r.pkg, FromSpec: true, Types: r.types(spec["types"].value)}
	for _, e := range r.entries(spec["services"].value, "services") {
		file.Services = append(file.Services, r.service(e))
	}
	if len(file.Types)+len(file.Services) == 0 && problems.Len() == before {
		r.problemf(root, "the spec declares nothing; add services")
	}
	return file
}

func (r *reader) packageName(root *yaml.Node, e entry, folderPackage string) string {
	switch name := r.text(e); {
	case name == "":
		r.problemf(root, "the spec has no package; add package: %s", cmp.Or(folderPackage, "NAME"))
	case !token.IsIdentifier(name) || name == "_":
		r.problemf(e.key, "package %q is not a Go package name; use letters and digits, and no Go keyword", name)
	case folderPackage != "" && name != folderPackage:
		r.problemf(e.key, "the other files in this folder are in package %s; write package: %[1]s, or move the spec", folderPackage)
	default:
		return name
	}
	return folderPackage
}

func (r *reader) service(e entry) *model.Service {
	o := r.object(e.value, "service")
	s := &model.Service{Decl: r.decl(e, o["doc"]), WireName: r.wireName(o), Defaults: r.settings(o), Allowances: r.allowances(o["allow"])}
	if r.boolean(o["outbox"], false) {
		s.Outbox = &model.Outbox{Pos: r.pos(o["outbox"].key)}
	}
	for _, e := range r.entries(o["errors"].value, "errors") {
		s.Errors = append(s.Errors, r.sentinel(e))
	}
	for _, e := range r.entries(o["methods"].value, "methods") {
		s.Methods = append(s.Methods, r.method(e, s.Defaults))
	}
	return s
}

// allowances reads a name or a list of names. In a spec only errors get warnings, so a name
// may be spelled as under errors or as in Go.
func (r *reader) allowances(e entry) []model.Allowance {
	items := []*yaml.Node{e.value}
	if e.value != nil && e.value.Kind == yaml.SequenceNode {
		items = e.value.Content
	}
	var allowances []model.Allowance
	for _, item := range items {
		if name := r.text(entry{name: "an item of allow", value: unalias(item)}); name != "" {
			allowances = append(allowances, model.Allowance{Name: model.SentinelName(name), Pos: r.pos(item)})
		}
	}
	return allowances
}

func (r *reader) wireName(o object) model.Option {
	if e, ok := o["name"]; ok {
		if opt, ok := r.option(e); ok {
			return opt
		}
	}
	return model.Option{}
}

func (r *reader) settings(o object) model.Settings {
	settings := model.Settings{}
	for _, group := range []string{"dedupe", "retry"} {
		given, ok := o[group]
		if !ok {
			continue
		}
		var options []model.Option
		before := r.problems.Len()
		for _, e := range r.entries(given.value, group) {
			// Specs spell fields with underscores, so people spell options that way too.
			e.name = strings.ReplaceAll(e.name, "_", "-")
			if opt, ok := r.option(e); ok {
				options = append(options, opt)
			}
		}
		if len(options) > 0 || r.problems.Len() == before { // a malformed group is not an empty one
			settings.Set(group, r.pos(given.key), options, r.problems)
		}
	}
	return settings
}

func (r *reader) sentinel(e entry) *model.Error {
	o := r.object(e.value, "error")
	declared := &model.Error{Decl: r.decl(e, o["doc"]), Package: r.pkg}
	declared.Name = model.SentinelName(e.name)
	declared.Message = cmp.Or(r.text(o["message"]), strings.Join(model.ErrorWords(declared.Name), " "))
	for _, name := range model.ErrorOptions {
		if e, ok := o[name]; ok {
			if opt, ok := r.option(e); ok {
				declared.Options = append(declared.Options, opt)
			}
		}
	}
	return declared
}

func (r *reader) method(e entry, defaults model.Settings) *model.Method {
	o := r.object(e.value, "method")
	m := &model.Method{Decl: r.decl(e, o["doc"]), WireName: r.wireName(o), Inherited: defaults, Own: r.settings(o)}
	if request := o["request"]; !isNull(request.value) {
		t := r.typeOf(request)
		if declared := r.declaration(t); t != invalid && (declared == nil || declared.Values != nil) {
			r.problemf(request.value, "a request is a type with fields, and %s is not; declare one that has it as a field", request.value.Value)
			t = invalid
		}
		m.Params = []model.Value{{Name: "req", Type: t}}
	}
	if response := o["response"]; !isNull(response.value) {
		m.Results = []model.Value{{Type: r.typeOf(response)}}
	}
	return m
}
