package checkout_test

import (
	"context"
	"testing"

	"github.com/idemgen/idemgen/examples/checkout"
	"github.com/idemgen/idemgen/examples/checkout/provider"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
)

func TestAnOrderSurvivesACrashAtEveryPoint(t *testing.T) {
	newWorld(t).check(nil, func(ctx context.Context, shop checkout.Shop) error {
		_, err := shop.PlaceOrder(ctx, twoTeapots)
		return err
	})
}

func TestADeclinedOrderSurvivesACrashAtEveryPoint(t *testing.T) {
	req := twoTeapots
	req.Card = provider.DeclinedCard
	newWorld(t).check(checkout.ErrDeclined, func(ctx context.Context, shop checkout.Shop) error {
		_, err := shop.PlaceOrder(ctx, req)
		return err
	})
}

func TestARefundSurvivesACrashAtEveryPoint(t *testing.T) {
	w := newWorld(t)
	for range 50 { // Each point needs an order of its own to refund.
		must(w.shop.PlaceOrder(w.key(idem.NewKey()), twoTeapots))
	}
	w.finish()
	var orderID int64
	w.check(nil, func(ctx context.Context, shop checkout.Shop) error {
		orderID++
		_, err := shop.Refund(ctx, orderID)
		return err
	})
}

// check makes a call fail at one point after another. Each time it must still change the totals as it does without faults.
func (w *world) check(wantErr error, call func(context.Context, checkout.Shop) error) {
	w.payments.HTTP.Transport = idemtest.RoundTripper(nil) // This lets Check lose the provider's requests and answers.
	var shop checkout.Shop
	idemtest.Check(w.t, idemtest.Case{
		Store: w.store,
		NewWorker: func(store idem.Store, opts ...durable.Option) (*durable.Worker, error) {
			worker, err := durable.New(w.t.Context(), store, opts...)
			if err == nil {
				shop, err = checkout.NewShop(w.orders, worker, w.payments, w.mailer.IdemServer())
			}
			return worker, err
		},
		NewServer: func(store idem.Store, opts ...idem.ServerOption) (idem.Service, error) {
			return checkout.NewShopServer(shop, store, idem.Unscoped, opts...)
		},
		Call: func(ctx context.Context, transport idem.Transport) error {
			return call(ctx, checkout.NewShopClient(transport))
		},
		WantErr: wantErr,
		Totals:  w.totals,
	})
}

func (w *world) totals(ctx context.Context) (map[string]int, error) {
	totals := map[string]int{"charges": 0, "refunds": 0, "mails": len(must(w.inbox.Delivered(ctx)))}
	for _, charge := range w.provider.Charges() {
		totals["charges"]++
		totals["refunds"] += charge.Refunds
	}
	for name, query := range map[string]string{
		"teapots on sale":   `SELECT available FROM stock`,
		"orders":            `SELECT count(*) FROM orders`,
		"unfinished orders": `SELECT count(*) FROM orders WHERE status IN ('reserved', 'refunding')`,
		"receipts noted":    `SELECT count(*) FROM orders WHERE receipt = 'sent'`,
	} {
		var total int
		if err := w.store.DB(ctx).QueryRowContext(ctx, query).Scan(&total); err != nil {
			return nil, err
		}
		totals[name] = total
	}
	return totals, nil
}
