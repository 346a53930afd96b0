// Command missing says which servers' tests are skipped here, and how to install
// those servers. It exists because go test shows skips only with -v.
package main

import (
	"fmt"

	"github.com/idemgen/idemgen/internal/testdb"
)

func main() {
	for _, engine := range []*testdb.Engine{testdb.Postgres, testdb.MariaDB, testdb.Redis} {
		if err := engine.Available(); err != nil {
			fmt.Printf("SKIPPED the tests on %s. %v\n", engine, err)
		}
	}
}
