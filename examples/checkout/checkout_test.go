package checkout_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/examples/checkout"
	"github.com/idemgen/idemgen/examples/checkout/mailer"
	"github.com/idemgen/idemgen/examples/checkout/provider"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const teapots = 1000

var twoTeapots = checkout.OrderRequest{Item: "teapot", Quantity: 2, Card: "visa", Email: "ada@example.com"}

// A world is a shop with its provider and its mailer. Its worker runs only when a test tells it to.
type world struct {
	t        *testing.T
	store    *sqlstore.Store
	orders   *checkout.Orders
	worker   *durable.Worker
	shop     *checkout.ShopServer
	provider provider.Fake
	payments *provider.Client
	inbox    *mailer.Inbox
	mailer   *mailer.MailerServer

	// While this is set, the provider acts on a request and its answer is lost.
	answersAreLost atomic.Bool
}

func newWorld(t *testing.T) *world {
	w, ctx := &world{t: t}, t.Context()
	payments := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if w.answersAreLost.Load() {
			rw.WriteHeader(http.StatusGatewayTimeout)
			rw = httptest.NewRecorder()
		}
		w.provider.ServeHTTP(rw, r)
	}))
	t.Cleanup(payments.Close)
	w.payments = provider.NewClient(payments.URL)

	mailerStore := openStore(t)
	w.inbox = must(mailer.NewInbox(ctx, mailerStore))
	w.mailer = must(mailer.NewMailerServer(w.inbox, mailerStore, idem.Unscoped))

	w.store = openStore(t)
	w.orders = must(checkout.NewOrders(ctx, w.store, checkout.Item{Name: "teapot", Price: 24_50, Available: teapots}))
	if err := durable.Migrate(ctx, w.store); err != nil {
		t.Fatal(err)
	}
	w.worker = must(durable.New(ctx, w.store, durable.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil)))))
	shop := must(checkout.NewShop(w.orders, w.worker, w.payments, w.mailer.IdemServer()))
	w.shop = must(checkout.NewShopServer(shop, w.store, idem.Unscoped, durable.WithWorker(w.worker)))
	return w
}

func openStore(t *testing.T) *sqlstore.Store {
	store := must(sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "test.db")))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) key(key string) context.Context { return idem.ContextWithKey(w.t.Context(), key) }

// finish has the worker do all that is left, without waiting for any backoff.
func (w *world) finish() {
	w.t.Helper()
	if err := idemtest.Drain(w.t.Context(), w.store, w.worker); err != nil {
		w.t.Fatal(err)
	}
}

// expect checks the first order, the stock and the provider's books.
func (w *world) expect(status checkout.Status, available int64, charges ...provider.Charge) {
	w.t.Helper()
	ctx := w.t.Context()
	if order, err := w.shop.Order(ctx, 1); order.Status != status {
		w.t.Errorf("the order is %+v, %v; want it %s", order, err, status)
	}
	var got int64
	if err := w.store.DB(ctx).QueryRowContext(ctx, `SELECT available FROM stock`).Scan(&got); got != available {
		w.t.Errorf("%d teapots are on sale, %v; want %d", got, err, available)
	}
	if got := w.provider.Charges(); !slices.Equal(got, charges) {
		w.t.Errorf("the provider has %+v; want %+v", got, charges)
	}
}

var (
	paid     = provider.Charge{ID: "charge-1", Card: "visa", Cents: 49_00}
	paidBack = provider.Charge{ID: "charge-1", Card: "visa", Cents: 49_00, Refunds: 1}
	receipt  = mailer.Mail{To: "ada@example.com", Text: "Thank you. You paid 49.00 for 2 x teapot.", Reference: 1}
)

func (w *world) expectMails(want ...mailer.Mail) {
	w.t.Helper()
	w.finish()
	if got := must(w.inbox.Delivered(w.t.Context())); !slices.Equal(got, want) {
		w.t.Errorf("the mailer has %+v; want %+v", got, want)
	}
}

func TestAnOrderThatIsSentTwiceIsPlacedOnce(t *testing.T) {
	w := newWorld(t)
	first := must(w.shop.PlaceOrder(w.key("a"), twoTeapots))
	if second := must(w.shop.PlaceOrder(w.key("a"), twoTeapots)); first != second || first.Charge != paid.ID {
		t.Errorf("got %+v and then %+v", first, second)
	}
	w.expect(checkout.Confirmed, teapots-2, paid)
	w.expectMails(receipt)
	if order := must(w.shop.Order(t.Context(), first.ID)); order.Receipt != "sent" {
		t.Errorf("the receipt is %q", order.Receipt)
	}
}

func TestADeclinedCardPutsTheGoodsBack(t *testing.T) {
	w, req := newWorld(t), twoTeapots
	req.Card = provider.DeclinedCard
	if _, err := w.shop.PlaceOrder(w.key("a"), req); !errors.Is(err, checkout.ErrDeclined) || idem.OutcomeOf(err) != idem.Failed {
		t.Errorf("got %v, which is %s", err, idem.OutcomeOf(err))
	}
	if _, err := w.shop.Refund(w.key("b"), 1); !errors.Is(err, checkout.ErrNotRefundable) {
		t.Errorf("the refund got %v", err)
	}
	w.expect(checkout.Declined, teapots)
	w.expectMails()
}

func TestWhatCannotBeSoldIsNotCharged(t *testing.T) {
	w := newWorld(t)
	for req, code := range map[checkout.OrderRequest]string{
		{Item: "teapot", Quantity: teapots + 1}: "out_of_stock",
		{Item: "kettle", Quantity: 1}:           "out_of_stock",
		{Item: "teapot", Quantity: -1}:          "bad_quantity",
	} {
		if _, err := w.shop.PlaceOrder(w.key(idem.NewKey()), req); idem.CodeOf(err) != code || idem.OutcomeOf(err) != idem.Failed {
			t.Errorf("%+v: got %v; want %s", req, err, code)
		}
	}
	if _, err := w.shop.Refund(w.key("a"), 1); !errors.Is(err, checkout.ErrNoOrder) {
		t.Errorf("the refund got %v", err)
	}
	w.expect("", teapots)
}

func TestAnOrderFinishesAfterAnOutageWithoutItsCaller(t *testing.T) {
	w := newWorld(t)
	w.answersAreLost.Store(true)
	if _, err := w.shop.PlaceOrder(w.key("a"), twoTeapots); !errors.Is(err, idem.ErrInProgress) {
		t.Fatalf("got %v", err)
	}
	w.expect(checkout.Reserved, teapots-2, paid) // The outage was not taken for a declined card.

	w.answersAreLost.Store(false)
	w.finish()
	w.expect(checkout.Confirmed, teapots-2, paid)
	w.expectMails(receipt)
}

func TestARefundFinishesAfterAnOutageWithoutItsCaller(t *testing.T) {
	w := newWorld(t)
	order := must(w.shop.PlaceOrder(w.key("a"), twoTeapots))
	w.expectMails(receipt)
	w.answersAreLost.Store(true)
	if _, err := w.shop.Refund(w.key("b"), order.ID); !errors.Is(err, idem.ErrInProgress) {
		t.Fatalf("got %v", err)
	}
	w.expect(checkout.Refunding, teapots-2, paidBack)

	w.answersAreLost.Store(false)
	w.finish()
	w.expect(checkout.Refunded, teapots, paidBack)
}

func TestRefundsUnderDifferentKeysPayBackOnce(t *testing.T) {
	w := newWorld(t)
	order := must(w.shop.PlaceOrder(w.key("a"), twoTeapots))
	var refunds sync.WaitGroup
	for range 4 {
		refunds.Go(func() {
			if _, err := w.shop.Refund(w.key(idem.NewKey()), order.ID); err != nil && !errors.Is(err, checkout.ErrNotRefundable) {
				t.Error(err)
			}
		})
	}
	refunds.Wait()
	w.expect(checkout.Refunded, teapots, paidBack)
}

func TestAReceiptThatIsRefusedIsNotedOnItsOrder(t *testing.T) {
	w, req := newWorld(t), twoTeapots
	req.Email = "nobody"
	order := must(w.shop.PlaceOrder(w.key("a"), req))
	w.expectMails()
	if order = must(w.shop.Order(t.Context(), order.ID)); order.Status != checkout.Confirmed || order.Receipt != "undeliverable" {
		t.Errorf("got %+v", order)
	}
}
