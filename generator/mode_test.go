package generator_test

import (
	"strings"
	"testing"

	"github.com/idemgen/idemgen/generator"
)

func TestAMistypedModeIsOneError(t *testing.T) {
	t.Parallel()
	for _, mistake := range []string{"mode: leas", "mode: Lease", "mod: lease", "mode: [lease]", "mode: "} {
		config := newModule(t, map[string]string{"bank.yaml": `version: 1
package: m
services:
  Own:
    dedupe: {rerun: false}
    methods:
      Pay: {dedupe: {` + mistake + `, lease: 5s, ttl: 1s}}
`})
		config.Patterns = []string{"bank.yaml"}
		if _, err := generator.Generate(t.Context(), config); err == nil || strings.Contains(err.Error(), "\n") || !strings.HasPrefix(err.Error(), "bank.yaml:7:") {
			t.Errorf("%s: got %v, want one error, on its line", mistake, err)
		}
	}
}
