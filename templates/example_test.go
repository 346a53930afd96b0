package templates_test

import (
	"fmt"
	"io/fs"

	"github.com/idemgen/idemgen/templates"
)

func Example() {
	fmt.Println(fs.Glob(templates.FS, "project/cmd/*/*"))
	// Output: [project/cmd/client/main.go.tmpl project/cmd/server/main.go.tmpl] <nil>
}
