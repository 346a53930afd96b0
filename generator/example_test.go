package generator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/idemgen/idemgen/generator"
)

// A test can fail when generated code is out of date.
func ExampleCheck() {
	report, err := generator.Check(context.Background(), generator.Config{Dir: "../examples/orders", Patterns: []string{"orders.yaml"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range report.Changes {
		fmt.Printf("%s is %s\n%s", change.Path, change.State, change.Diff)
	}
	fmt.Println(len(report.Changes), "files are out of date")
	// Output: 0 files are out of date
}
