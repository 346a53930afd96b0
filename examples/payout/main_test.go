package main

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(bankVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func Example() {
	main()
	// Output:
	// The bank pays, and the server is killed before it hears so.
	//   unknown, reference "", replayed false; the bank: requests 1, payments 1
	// A new server takes over the lease, and asks the bank under the same step key.
	//   succeeded, reference "payment-1", replayed false; the bank: requests 2, payments 1
	// From now on the record answers.
	//   succeeded, reference "payment-1", replayed true; the bank: requests 2, payments 1
	// A refusal is final too.
	//   failed, reference "", replayed false; the bank: requests 3, payments 1
}
