package storetest_test

import (
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/runtime/store/storetest"
)

// myStore stands for a store of your own, without transactions.
type myStore struct{ idem.Store }

func openMyStore(t *testing.T) storetest.Fixture {
	records := memstore.New(memstore.WithPurgeInterval(0))
	t.Cleanup(func() { _ = records.Close() })
	return storetest.Fixture{Store: myStore{records}, Purge: records.Purge}
}

func Example() {
	// This is the body of a test, such as TestConformance.
	_ = func(t *testing.T) {
		storetest.Run(t, storetest.Config{Open: openMyStore})
	}
}
