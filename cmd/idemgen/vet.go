package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/idemgen/idemgen/generator/idemvet"
)

// errFindings ends the command with 1. The findings have been printed.
var errFindings = fmt.Errorf("vet has found mistakes: %w", errReported)

// vet has go vet run this same program on each package, so that the go command schedules the work and caches it.
func vet(ctx context.Context, out console, args []string) error {
	flags := flag.NewFlagSet("idemgen vet", flag.ContinueOnError)
	tags := flags.String("tags", "", "a comma-separated `list` of build tags")
	patterns, err := parse(flags, out, args)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	goArgs := []string{"vet", "-json", "-vettool=" + self}
	if *tags != "" {
		goArgs = append(goArgs, "-tags="+*tags)
	}
	var report bytes.Buffer
	command := exec.CommandContext(ctx, "go", append(goArgs, patterns...)...)
	command.Stdout, command.Stderr = &report, out.stderr
	goErr := command.Run()

	findings, err := readFindings(&report)
	for _, finding := range findings {
		out.printf("%s\n", finding)
	}
	switch {
	case goErr != nil:
		return fmt.Errorf("not every package was checked: go vet: %w", goErr)
	case err != nil:
		return err
	case len(findings) > 0:
		return errFindings
	}
	return nil
}

// readFindings turns the output of go vet -json into sorted lines.
func readFindings(report io.Reader) ([]string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var lines []string
	for decoder := json.NewDecoder(report); decoder.More(); {
		var packages map[string]map[string][]struct{ Posn, Message string }
		if err := decoder.Decode(&packages); err != nil {
			return lines, fmt.Errorf("the output of go vet can't be read: %w", err)
		}
		for _, analyzers := range packages {
			for _, finding := range analyzers[idemvet.Analyzer.Name] {
				lines = append(lines, strings.TrimPrefix(finding.Posn, folder+string(filepath.Separator))+": "+finding.Message)
			}
		}
	}
	slices.SortFunc(lines, func(a, b string) int { return strings.Compare(padNumbers(a), padNumbers(b)) })
	// A package is checked twice if it has tests and is imported too.
	return slices.Compact(lines), nil
}

var number = regexp.MustCompile(`\d+`)

// padNumbers makes line 9 sort before line 10.
func padNumbers(text string) string {
	return number.ReplaceAllStringFunc(text, func(digits string) string { return fmt.Sprintf("%010s", digits) })
}

// serveGoVet answers go vet and exits, if the arguments are those with which it runs its -vettool.
func serveGoVet(args []string) {
	var err error
	switch {
	case slices.Equal(args, []string{"-V=full"}):
		if err = printToolID(); err == nil {
			os.Exit(0)
		}
	case len(args) > 0 && filepath.Base(args[len(args)-1]) == "vet.cfg":
		err = askForFindings(args[len(args)-1])
	case !slices.Equal(args, []string{"-flags"}):
		return
	}
	if err != nil {
		log.Fatal(err)
	}
	unitchecker.Main(idemvet.Analyzer)
}

// printToolID gives go vet the hash under which it caches results. Package unitchecker
// would print this program's path too, and go vet can't read that if it has a space.
func printToolID() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("idemgen version devel buildID=%x\n", sha256.Sum256(program))
	return err
}

// askForFindings changes go vet's request, so that a package of the user's own is reported on even if it is only
// imported. Otherwise Go 1.26 would cache it as having no findings, and say so too when it is named later.
func askForFindings(configFile string) error {
	text, err := os.ReadFile(configFile)
	if err != nil {
		return err
	}
	var config unitchecker.Config
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	if !config.VetxOnly || config.ModulePath == "" || config.ModuleVersion != "" {
		return nil
	}
	config.VetxOnly = false
	text, err = json.Marshal(config)
	return errors.Join(err, os.WriteFile(configFile, text, 0o666))
}
