package opstest

import (
	"context"
	"maps"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemadmin"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/testdata/oncall"
)

func TestOperatorOnRedis(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testdb.NewServer(t, testdb.Redis, testdb.Options{}).Addr()})
	defer func() { sqltest.Must(t, client.Close()) }()
	ctx, store := t.Context(), redisstore.New(client, redisstore.WithTimeout(sqltest.Patience))
	failure := oncall.ErrOutage
	pay := func(context.Context, oncall.Order) (oncall.Receipt, error) { return oncall.Receipt{}, failure }
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{oncall.Refund.Handler(pay), oncall.Payout.Handler(pay)})
	sqltest.Must(t, err)
	admin, err := idemadmin.NewHandler(idemadmin.RequireToken(oncall.Token), []idem.Service{server})
	sqltest.Must(t, err)
	call := func(method *idem.Method[oncall.Order, oncall.Receipt], key string) oncall.Receipt {
		receipt, _ := method.Call(idem.ContextWithKey(ctx, key), server, oncall.Order{})
		return receipt
	}
	call(oncall.Payout, "a*") // The star must not match other keys in a search.
	call(oncall.Refund, "ab")
	call(oncall.Refund, "ac")
	failure = oncall.ErrDeclined
	call(oncall.Refund, "ac")
	call(oncall.Refund, "failed")

	want := map[string]int{"stuck": 0, "indeterminate": 1, "in_doubt": 1, "lapsed": 1}
	page := readFirstPage(t, admin)
	if len(page.Calls) != 3 || !maps.Equal(page.Counts, want) {
		t.Fatalf("the page is %+v; want the counts %v", page, want)
	}
	for _, listed := range page.Calls {
		calls, err := idemops.Inspect(ctx, store, listed.Key)
		if sqltest.Must(t, err); len(calls) != 1 {
			t.Fatalf("the key %q names %d calls", listed.Key, len(calls))
		}
		sqltest.Must(t, calls[0].Settle(ctx, store, result(`{"id":4}`)))
		wantError(t, calls[0].Settle(ctx, store, declined), idemops.ErrChanged, "")
	}
	if left, receipt := readFirstPage(t, admin).Calls, call(oncall.Payout, "a*"); len(left) > 0 || receipt.ID != 4 {
		t.Errorf("after the settlements, the page has %+v and a caller gets %+v", left, receipt)
	}
}

// A scan reads short records with their page, and long ones by themselves.
func TestScanOfRedisYieldsWholeReplies(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: testdb.NewServer(t, testdb.Redis, testdb.Options{}).Addr()})
	defer func() { sqltest.Must(t, client.Close()) }()
	store, want, got := redisstore.New(client, redisstore.WithTimeout(sqltest.Patience)), map[string]int{}, map[string]int{}
	for size := 3900; size < 4200; size++ {
		claim := sqltest.Claim(strconv.Itoa(size))
		claim.State, claim.Reply, want[claim.ID.Key] = idem.StateAnswered, make([]byte, size), size
		_, err := store.Insert(t.Context(), claim)
		sqltest.Must(t, err)
	}
	for record, err := range store.Scan(t.Context(), idem.Filter{}) {
		sqltest.Must(t, err)
		got[record.ID.Key] = len(record.Reply)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the lengths of the replies are %v", got)
	}
}
