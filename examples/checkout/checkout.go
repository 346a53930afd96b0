package checkout

import (
	"cmp"
	"context"
	"fmt"

	"github.com/idemgen/idemgen/examples/checkout/mailer"
	"github.com/idemgen/idemgen/examples/checkout/provider"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
)

// shop implements [Shop]. If a run of one of its methods does not finish, the worker runs
// the method again from the top, and each step that has finished returns what it returned then.
type shop struct {
	orders   *Orders
	provider *provider.Client
	mails    *mailer.MailerOutbox
}

// NewShop returns the implementation to give to [NewShopServer], together with the same
// worker. The worker sends the receipts through toMailer.
func NewShop(orders *Orders, worker *durable.Worker, payments *provider.Client, toMailer idem.Transport) (Shop, error) {
	mails, err := mailer.NewMailerOutbox(worker, "receipts", toMailer, mailer.MailerAnswers{
		// This runs in the transaction that removes the mail from the outbox, so its write
		// commits once. An error here is the mailer's final answer, and never an outage.
		Send: func(ctx context.Context, mail mailer.Mail, _ mailer.MessageID, err error) error {
			if err != nil {
				return orders.NoteReceipt(ctx, mail.Reference, "undeliverable")
			}
			return orders.NoteReceipt(ctx, mail.Reference, "sent")
		},
	})
	if err != nil {
		return nil, err
	}
	return &shop{orders, payments, mails}, nil
}

func (s *shop) PlaceOrder(ctx context.Context, req OrderRequest) (Order, error) {
	order, err := durable.Tx(ctx, "reserve", func(ctx context.Context) (Order, error) {
		return s.orders.Reserve(ctx, req)
	})
	if err != nil {
		return Order{}, err
	}

	charge, err := durable.Call(ctx, "charge", func(ctx context.Context, key string) (string, error) {
		return s.provider.Charge(ctx, key, req.Card, order.Total) // Every run has the same key.
	})
	if err != nil {
		// The card was declined, so undo the reservation. After an outage the card may
		// have been charged: this step is then refused, and the call runs again later.
		_, undoErr := durable.Tx(ctx, "release", func(ctx context.Context) (Order, error) {
			return s.orders.Release(ctx, order.ID)
		})
		return Order{}, cmp.Or(undoErr, err)
	}

	// The card is charged, so this step has no final error to give. It is retried until it works.
	return durable.Tx(ctx, "confirm", func(ctx context.Context) (Order, error) {
		confirmed, err := s.orders.Confirm(ctx, order.ID, charge)
		if err != nil {
			return Order{}, err
		}
		_, err = s.mails.Send(ctx, ReceiptFor(confirmed)) // It is sent if and only if this step commits.
		return confirmed, err
	})
}

func (s *shop) Refund(ctx context.Context, orderID int64) (Order, error) {
	// The order is marked first, so that a second refund under another key is refused.
	order, err := durable.Tx(ctx, "start", func(ctx context.Context) (Order, error) {
		return s.orders.StartRefund(ctx, orderID)
	})
	if err != nil {
		return Order{}, err
	}

	_, err = durable.Call(ctx, "refund", func(ctx context.Context, key string) (string, error) {
		return s.provider.Refund(ctx, key, order.Charge)
	})
	if err != nil {
		return Order{}, err // The provider has no final refusal for a refund, so the call runs again.
	}

	return durable.Tx(ctx, "finish", func(ctx context.Context) (Order, error) {
		return s.orders.FinishRefund(ctx, orderID)
	})
}

func (s *shop) Order(ctx context.Context, orderID int64) (Order, error) {
	return s.orders.Get(ctx, orderID)
}

// ReceiptFor returns the mail that thanks a customer for an order.
func ReceiptFor(order Order) mailer.Mail {
	return mailer.Mail{
		To:        order.Email,
		Text:      fmt.Sprintf("Thank you. You paid %d.%02d for %d x %s.", order.Total/100, order.Total%100, order.Quantity, order.Item),
		Reference: order.ID,
	}
}
