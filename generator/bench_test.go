package generator_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/generator"
)

func wideService(pkg string, methods int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "package %s\n\nimport \"context\"\n\n//idem:service\ntype Wide interface {\n", pkg)
	for i := range methods {
		fmt.Fprintf(&text, "\t// Do%d does it.\n\t//idem:dedupe ttl=48h\n\tDo%[1]d(ctx context.Context, req Request%[1]d, note string) (int, error)\n", i)
	}
	text.WriteString("}\n")
	for i := range methods {
		fmt.Fprintf(&text, "type Request%d struct{ ID string }\n", i)
	}
	return text.String()
}

func benchmarkGenerate(b *testing.B, config generator.Config) {
	generate(b, config)
	b.ReportAllocs()
	for b.Loop() {
		generate(b, config)
	}
}

// Ten times the methods should take at most ten times the time and the memory.
func BenchmarkMethods(b *testing.B) {
	for _, methods := range []int{20, 200, 2000} {
		b.Run(fmt.Sprint(methods), func(b *testing.B) {
			benchmarkGenerate(b, newModule(b, map[string]string{"wide.go": wideService("m", methods)}))
		})
	}
}

// Fifty packages should take less than five times as long as one.
func BenchmarkPackages(b *testing.B) {
	for _, packages := range []int{1, 50} {
		b.Run(fmt.Sprint(packages), func(b *testing.B) {
			files := map[string]string{}
			for i := range packages {
				files[fmt.Sprintf("p%d/wide.go", i)] = wideService("p", 10)
			}
			benchmarkGenerate(b, newModule(b, files, "./..."))
		})
	}
}
