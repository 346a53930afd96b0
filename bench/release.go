package main

// This file compares today's pgxstore with the release's. One program can't link both, so each runs in a process of its own.

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/idemgen/idemgen/internal/testdb"
)

const releasedCommit = "149cf2d"

func measureRelease() {
	inScratchFolder(func(folder string) {
		today, released, archive := filepath.Join(folder, "today"), filepath.Join(folder, "released"), filepath.Join(folder, "release.tar")
		run(".", "go", "build", "-o", today, "./testdata/caller")
		run("..", "git", "archive", "-o", archive, releasedCommit)
		run(folder, "tar", "-xf", archive)
		writeFile(filepath.Join(folder, "caller", "main.go"), string(must(os.ReadFile("testdata/caller/main.go"))))
		run(folder, "go", "build", "-buildvcs=false", "-o", released, "./caller")

		server := startServer(testdb.Postgres)
		defer server.Stop()
		database := must(server.CreateDatabase(background))
		f := pgxField(database)
		defer f.close()
		callers := []func(float64) trial{f.startCaller(today, database), f.startCaller(released, database)}
		header("pgxstore, 8 callers", "Today, calls/s", "The release, calls/s", "Today over the release")
		for retryShare, name := range []string{"first calls", "replays"} {
			rates := interleave(callers[0](float64(retryShare)), callers[1](float64(retryShare)))
			row(name, rates[0].rate(), rates[1].rate(), rates[0].over(rates[1]).String())
		}
	})
}

// startCaller returns a maker of trials, each with a share of retries.
func (f *field) startCaller(program string, database testdb.Database) func(retryShare float64) trial {
	cmd := exec.CommandContext(background, program, database.DSN, f.credit, f.post, roundLength.String())
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	cmd.Stderr = os.Stderr
	check(cmd.Start())
	f.closers = append(f.closers, func() {
		check(input.Close())
		check(cmd.Wait())
	})
	return func(retryShare float64) trial {
		return func() (rate float64) {
			must(fmt.Fprintln(input, retryShare))
			must(fmt.Fscanln(output, &rate))
			return rate
		}
	}
}
