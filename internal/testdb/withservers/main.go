// Command withservers runs a command with one PostgreSQL, one MariaDB and one Redis,
// which it names in the DSN variables. All test binaries of a run then share these
// servers, where each would otherwise start its own.
//
//	go run ./testdb/withservers go test ./...
//
// It ends by saying which servers are not installed, because go test shows skipped
// tests only with -v.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/internal/testdb"
)

var engines = []*testdb.Engine{testdb.Postgres, testdb.MariaDB, testdb.Redis}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "withservers:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("name a command to run")
	}
	var starting errgroup.Group
	for _, engine := range engines {
		if err := engine.Available(); err != nil {
			defer fmt.Printf("SKIPPED the tests on %s. %v\n", engine, err)
		} else {
			starting.Go(engine.Share)
		}
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
