package yamlspec

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/runtime/idem"
)

const schemaPath = "../../../schema/idemgen.schema.json"

func TestSchemaHasTheKeysOfTheParser(t *testing.T) {
	var schema struct {
		Definitions map[string]struct{ Properties map[string]any }
	}
	text, err := os.ReadFile(schemaPath)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		t.Fatal(err)
	}
	kinds := maps.Clone(keysOf)
	kinds["dedupe"], kinds["retry"] = model.OptionNames("dedupe"), model.OptionNames("retry")
	for kind, keys := range kinds {
		if got, want := slices.Sorted(maps.Keys(schema.Definitions[kind].Properties)), slices.Sorted(slices.Values(keys)); !slices.Equal(got, want) {
			t.Errorf("%s has %v in the schema and %v in the parser", kind, got, want)
		}
	}
}

// asJSON gives a document as an editor sees it, with every key a string.
func asJSON(value any) any {
	object := map[string]any{}
	switch value := value.(type) {
	case map[any]any:
		for key, member := range value {
			object[fmt.Sprint(key)] = asJSON(member)
		}
	case map[string]any:
		for key, member := range value {
			object[key] = asJSON(member)
		}
	default:
		return value
	}
	return object
}

func TestSchemaAndParserAgree(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	specs := slices.Collect(maps.Values(samples(t)))
	service := func(body string) { specs = append(specs, head+"services: {S: {"+body+"}}") }
	for _, method := range []string{
		"dedupe: {mode: tx}", "dedupe: {mode: lease, lease: 1.5s, rerun: false}", "dedupe: {mode: none}", "dedupe: {mode: off}",
		"dedupe: {isolation: read-committed}", "dedupe: {isolation: repeatable-read}", "dedupe: {isolation: serializable}", "dedupe: {isolation: snapshot}",
		"dedupe: {ttl: forever}", "dedupe: {ttl: 1h30m}", "dedupe: {ttl: 30d}", "dedupe: {ttl: 100}", "dedupe: {ttl: -1h}", "dedupe: {ttl: }",
		"dedupe: {handler_timeout: 1s}", "dedupe: {handler-timeout: forever}", "dedupe: {mode: lease, rerun: no}", "dedupe: {attempts: 1}", "dedupe: none", "dedupe:",
		"retry: {attempts: 1}", "retry: {attempts: 0}", "retry: {attempts: 1.5}", "retry: {max_backoff: 1m, attempt-timeout: 500µs}",
		"name: v1.get", "name: a/b", "name: a b", "name: ''", "response: list<map<bytes>>", "response: '[]int'", "response: [int]", "response:", "reply: int",
	} {
		service("methods: {M: {" + method + "}}")
	}
	declared := []string{"status: 400", "status: 599", "status: 399", "status: 600", "code: a.b-C", "code: a b", "code: " + strings.Repeat("a", 65), "text: a"}
	for _, reserved := range model.Reserved {
		declared = append(declared, "code: "+idem.CodeOf(reserved))
	}
	for _, options := range declared {
		service("methods: {M: }, errors: {E: {" + options + "}}")
	}
	service("methods: {}")
	for _, body := range []string{"", "enum: [a]", "enum: []", "enum: [a], fields: {}", "fields: {a: }", "fields: {a: {doc: b}}", "fields: {a: {type: int, fingerprint: no}}"} {
		specs = append(specs, head+"types: {T: {"+body+"}}")
	}

	for _, spec := range specs {
		var document any
		schemaErr := yaml.Unmarshal([]byte(spec), &document)
		if schemaErr == nil {
			schemaErr = schema.Validate(asJSON(document))
		}
		if _, _, err := generate(spec); (err == nil) != (schemaErr == nil) {
			t.Errorf("%s\nthe parser says: %v\nthe schema says: %v", spec, err, schemaErr)
		}
	}
}
