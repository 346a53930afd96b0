package main

// This file compares today's pgxstore with the release's. One program can't link both, so each runs in a process of its own.

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
)

const releasedCommit = "ae78eb6"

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
		f := emptyPgxField(database)
		defer f.close()
		compareCallers("On the same cores", f.startCaller(today, database), f.startCaller(released, database),
			callerLoad{"Post", 8, 0}, callerLoad{"Post", 8, 1}, callerLoad{"Checkout", 1, 0}, callerLoad{"Checkout", 8, 0}, callerLoad{"Checkout", 64, 0})

		proxy := must(testdb.StartProxy(server.Addr()))
		defer proxy.Close()
		far := database.Via(proxy.Addr())
		proxy.Delay(time.Millisecond)
		compareCallers("Over a link", f.startCaller(today, far), f.startCaller(released, far),
			callerLoad{"Checkout", 1, 0}, callerLoad{"Checkout", 8, 0}, callerLoad{"Checkout", 64, 0})
	})
}

type callerLoad struct {
	method              string
	callers, retryShare int
}

func compareCallers(title string, today, released *caller, loads ...callerLoad) {
	header(title, "Calls/s: today, the release", "Today over the release", "Go's CPU µs", "Today over the release", "Allocations")
	for _, load := range loads {
		var cpu, allocations [2]series
		rates := interleave(today.trial(load, &cpu[0], &allocations[0]), released.trial(load, &cpu[1], &allocations[1]))
		both := func(figures []series) string { return figures[0].rate() + ", " + figures[1].rate() }
		name := fmt.Sprintf("%s, %d at once, %s", load.method, load.callers, [...]string{"first calls", "replays"}[load.retryShare])
		row(name, both(rates), rates[0].over(rates[1]).String(), both(cpu[:]), cpu[0].over(cpu[1]).String(), both(allocations[:]))
	}
}

// A caller is a process that runs testdata/caller.
type caller struct {
	input  io.Writer
	output io.Reader
}

func (f *field) startCaller(program string, database testdb.Database) *caller {
	cmd := exec.CommandContext(background, program, database.DSN, f.credit, f.post, roundLength.String())
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	cmd.Stderr = os.Stderr
	check(cmd.Start())
	f.closers = append(f.closers, func() {
		check(input.Close())
		check(cmd.Wait())
	})
	return &caller{input, output}
}

// trial also notes the microseconds and the allocations that a call takes in each round.
func (c *caller) trial(load callerLoad, cpu, allocations *series) trial {
	return func() float64 {
		var rate, micros, allocated float64
		must(fmt.Fprintln(c.input, load.method, load.callers, load.retryShare))
		must(fmt.Fscanln(c.output, &rate, &micros, &allocated))
		*cpu, *allocations = append(*cpu, micros), append(*allocations, allocated)
		return rate
	}
}
