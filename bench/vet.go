package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// measureVet times idemgen vet and go vet on a copy of the examples, as if they were a user's module.
func measureVet() {
	// A cold run takes many seconds, so fewer rounds must do.
	defer func(all int) { *rounds = all }(*rounds)
	*rounds = min(*rounds, 5)

	inScratchFolder(func(folder string) {
		run(".", "go", "build", "-o", folder, "github.com/idemgen/idemgen/cmd/idemgen")
		idemgen, module := filepath.Join(folder, "idemgen"), filepath.Join(folder, "module")
		copyExamples(module)
		goVet, idemgenVet := []string{"go", "vet", "./..."}, []string{idemgen, "vet", "./..."}

		// The go command caches results by the tool's hash and flags. Changing those makes it analyze every dependency
		// again, but compile none. With an empty cache both would compile too, which brings the ratio closer to 1.
		cold := func(command []string) []string {
			if command[0] == idemgen {
				appendToFile(idemgen, unique())
				return command
			}
			return []string{"go", "vet", "-printf.funcs=" + unique(), "./..."}
		}
		edited := func(command []string) []string {
			appendToFile(filepath.Join(module, "checkout", "checkout.go"), "\nconst "+unique()+" = 0\n")
			return command
		}
		header("Cache", "go vet, ms", "idemgen vet, ms", "Times as long")
		for _, c := range []struct {
			name    string
			prepare func([]string) []string
		}{
			{"Cold: compiled, but never analyzed", cold},
			{"Warm", func(command []string) []string { return command }},
			{"Warm, after an edit", edited},
		} {
			trialOf := func(command []string) trial {
				return func() float64 {
					prepared := c.prepare(command)
					return rateOf(1, func() { run(module, prepared[0], prepared[1:]...) })
				}
			}
			rates := interleave(trialOf(goVet), trialOf(idemgenVet))
			row(c.name, fmt.Sprintf("%.0f", 1e3/rates[0].median()), fmt.Sprintf("%.0f", 1e3/rates[1].median()), rates[0].over(rates[1]).String())
		}
	})
}

func unique() string { return fmt.Sprint("unique", time.Now().UnixNano()) }

func appendToFile(path, text string) {
	file := must(os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0))
	must(file.WriteString(text))
	check(file.Close())
}

// copyExamples makes a module of the examples, with the requirements of the root module.
func copyExamples(module string) {
	const root, name = "github.com/idemgen/idemgen", "example.com/examples"
	examples := os.DirFS("../examples")
	check(fs.WalkDir(examples, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			writeFile(filepath.Join(module, path), strings.ReplaceAll(string(must(fs.ReadFile(examples, path))), root+"/examples", name))
		}
		return err
	}))
	for _, file := range []string{"go.mod", "go.sum"} {
		writeFile(filepath.Join(module, file), string(must(os.ReadFile(filepath.Join("..", file)))))
	}
	run(module, "go", "mod", "edit", "-module="+name, "-require="+root+"@v0.0.0", "-replace="+root+"="+must(filepath.Abs("..")))
}
