// Printkeys waits for its input to close, and then prints 100,000 default keys.
package main

import (
	"bufio"
	"io"
	"log"
	"os"

	"github.com/idemgen/idemgen/runtime/idem"
)

func main() {
	if _, err := io.ReadAll(os.Stdin); err != nil {
		log.Fatal(err)
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	for range 100_000 {
		_, _ = out.WriteString(idem.NewKey() + "\n") // Flush reports it
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
