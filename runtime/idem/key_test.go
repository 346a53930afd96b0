package idem_test

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/snowflake"
)

func TestNewKey(t *testing.T) {
	inBubble(t, "sorts by time", func(t *testing.T) {
		form, last := regexp.MustCompile(`^sf-\d{19}-[A-Z2-7]{13}$`), ""
		for range 5000 {
			key := idem.NewKey()
			if !form.MatchString(key) || key <= last {
				t.Fatalf("%s follows %s", key, last)
			}
			last = key
		}
	})
	// The bubble's clock was years ahead of this one.
	if id, _ := snowflake.ParseKey(idem.NewKey()); time.Since(id.Parts().Time).Abs() > time.Minute {
		t.Errorf("after the clock was set back, a key is dated %v", id.Parts().Time)
	}
	synctest.Test(t, func(t *testing.T) {
		if _, err := newShop(t, idem.Dedupe{}, nil).call(t, idem.NewKey()); err != nil {
			t.Errorf("before 2026: %v", err)
		}
	})
}

func TestSnowflakeKeys(t *testing.T) {
	generator, err := snowflake.New(2, 9)
	if err != nil {
		t.Fatal(err)
	}
	transport := &script{steps: []step{success}}
	if _, err := chargeMethod(idem.Dedupe{}).Call(t.Context(), idem.NewClient(transport, idem.WithKeySource(idem.SnowflakeKeys(generator))), charge{}); err != nil {
		t.Fatal(err)
	}
	key := transport.requests[0].Key
	if id, _ := snowflake.ParseKey(key); id.Key() != key || id.Parts().Datacenter != 2 || id.Parts().Worker != 9 {
		t.Errorf("sent %s", key)
	}
}

func TestClientsInOneProcessDoNotCollide(t *testing.T) {
	var keys sync.Map
	transport := transportFunc(func(_ context.Context, req idem.Request) (idem.Response, error) {
		if _, repeated := keys.LoadOrStore(req.Key, true); repeated {
			t.Errorf("%s came twice", req.Key)
		}
		return success.response, nil
	})
	var wg sync.WaitGroup
	for range 1000 {
		wg.Go(func() {
			client := idem.NewClient(transport)
			for range 20 {
				if _, err := chargeMethod(idem.Dedupe{}).Call(t.Context(), client, charge{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

func FuzzKey(f *testing.F) {
	for _, key := range []string{"", " ", "a", "\x7f", "é", strings.Repeat("k", 255), strings.Repeat("k", 256), "sf-1", "sf-9223372036854775808"} {
		f.Add(key)
	}
	printable := regexp.MustCompile(`^[ -~]{1,255}$`)
	f.Fuzz(func(t *testing.T, key string) {
		_, err := newShop(t, idem.Dedupe{}, nil).call(t, key)
		_, dated := snowflake.ParseKey(key)
		if valid := printable.MatchString(key); err == nil && !valid || err != nil && valid && !dated || idem.Retryable(err) {
			t.Errorf("%q gives %v", key, err)
		}
	})
}
