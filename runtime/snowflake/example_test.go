package snowflake_test

import (
	"fmt"

	"github.com/idemgen/idemgen/runtime/snowflake"
)

func Example() {
	generator, err := snowflake.New(3, 17)
	if err != nil {
		panic(err)
	}
	id, err := generator.Next()
	if err != nil {
		panic(err)
	}
	parsed, _ := snowflake.ParseKey(id.Key())
	fmt.Println(parsed.Parts().Datacenter, parsed.Parts().Worker)
	// Output: 3 17
}
