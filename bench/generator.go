package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/idemgen/idemgen/generator"
)

// measureGenerator times whole commands, each regenerating over its own earlier output.
func measureGenerator() {
	inScratchFolder(func(folder string) {
		run(".", "go", "build", "-o", folder, "github.com/idemgen/idemgen/cmd/idemgen", "github.com/matryer/moq")
		module := filepath.Join(folder, "module")
		writeFile(filepath.Join(module, "go.mod"), fmt.Sprintf(
			"module example.com/services\n\ngo 1.26.0\n\nrequire github.com/idemgen/idemgen v0.0.0\n\nreplace github.com/idemgen/idemgen => %q\n",
			must(filepath.Abs(".."))))
		for name, methods := range map[string]int{"formoq": 10, "one": 10, "hundred": 100, "thousand": 1000} {
			writeFile(filepath.Join(module, name, "service.go"), declaration(name, methods))
		}
		for i := range 50 {
			writeFile(filepath.Join(module, "fifty", fmt.Sprint("p", i), "service.go"), declaration(fmt.Sprint("p", i), 10))
		}

		cases := []struct {
			name, against string
			command       []string
		}{
			{"moq, 10 methods", "moq, 10 methods", []string{"moq", "-out", "formoq/mock.go", "formoq", "Service"}},
			{"10 methods", "moq, 10 methods", []string{"idemgen", "./one"}},
			{"50 packages", "10 methods", []string{"idemgen", "./fifty/..."}},
			{"100 methods", "10 methods", []string{"idemgen", "./hundred"}},
			{"1,000 methods", "100 methods", []string{"idemgen", "./thousand"}},
		}
		trials, indexOf := make([]trial, len(cases)), map[string]int{}
		for i, c := range cases {
			indexOf[c.name] = i
			trials[i] = func() float64 {
				return rateOf(1, func() { run(module, filepath.Join(folder, c.command[0]), c.command[1:]...) })
			}
		}
		rates := interleave(trials...)
		header("Input", "Milliseconds", "Against", "Times as long", "MB allocated")
		for i, c := range cases {
			allocated := ""
			if c.command[0] == "idemgen" {
				allocated = fmt.Sprint(bytesToGenerate(module, c.command[1:]) / 1e6)
			}
			row(c.name, fmt.Sprintf("%.0f", 1e3/rates[i].median()), c.against, rates[indexOf[c.against]].over(rates[i]).String(), allocated)
		}
	})
}

// bytesToGenerate runs the generator in this process, because the peak memory
// that Linux reports for a child is never less than its parent's.
func bytesToGenerate(folder string, patterns []string) uint64 {
	before := memory().TotalAlloc
	must(generator.Generate(background, generator.Config{Dir: folder, Patterns: patterns}))
	return memory().TotalAlloc - before
}

func declaration(pkg string, methods int) string {
	var types, list strings.Builder
	for i := range methods {
		fmt.Fprintf(&types, "type Request%d struct {\n\tID string\n\tAmount int64\n\tAt time.Time\n}\n\n", i)
		fmt.Fprintf(&list, "\tMethod%d(ctx context.Context, req Request%[1]d) (string, error)\n", i)
	}
	return fmt.Sprintf("package %s\n\nimport (\n\t\"context\"\n\t\"time\"\n)\n\n%s//idem:service\ntype Service interface {\n%s}\n", pkg, &types, &list)
}

func writeFile(path, content string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(content), 0o644))
}

func run(folder, program string, args ...string) {
	command := exec.Command(program, args...)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", command, err, output))
	}
}
