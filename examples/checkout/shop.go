// Package checkout is a shop whose orders finish even if its server is killed and the
// customer has gone. It reserves stock in SQLite, charges a card at a provider, confirms
// the order, and sends a receipt to another service through the outbox.
//
// This file declares the service, checkout.go has the steps, and orders.go has the SQL.
// To try it, run ./partners and ./server. To see it under kills, run ./demo.
package checkout

import (
	"context"
	"errors"

	"github.com/idemgen/idemgen/examples/checkout/provider"
)

//go:generate go tool idemgen

// The shop's final answers.
var (
	ErrOutOfStock    = errors.New("not enough of the item is in stock")
	ErrDeclined      = provider.ErrDeclined
	ErrNoOrder       = errors.New("no such order")
	ErrNotRefundable = errors.New("only a confirmed order can be refunded")
)

// Shop sells what it has in stock.
//
//idem:service
//idem:error ErrOutOfStock status=409
//idem:error ErrDeclined status=402
//idem:error ErrNoOrder status=404
//idem:error ErrNotRefundable status=409
type Shop interface {
	// PlaceOrder reserves the goods, charges the card and confirms the order.
	// If the card is declined, the goods go back on sale.
	//
	//idem:dedupe mode=steps
	PlaceOrder(ctx context.Context, req OrderRequest) (Order, error)

	// Refund pays a confirmed order back, and puts its goods back on sale.
	//
	//idem:dedupe mode=steps
	Refund(ctx context.Context, orderID int64) (Order, error)

	// Order returns an order as it is now.
	//
	//idem:dedupe mode=none
	Order(ctx context.Context, orderID int64) (Order, error)
}

// An OrderRequest asks for some of one item.
type OrderRequest struct {
	Item     string `json:"item"`
	Quantity int64  `json:"quantity"`
	Card     string `json:"card"`  // Card is the provider's token for a card, never its number.
	Email    string `json:"email"` // Email is where the receipt goes.
}

// An Order is a purchase, at any point of its life.
type Order struct {
	ID       int64  `json:"id"`
	Item     string `json:"item"`
	Quantity int64  `json:"quantity"`
	Total    int64  `json:"total"` // Total is in cents.
	Email    string `json:"email"`
	Status   Status `json:"status"`
	Charge   string `json:"charge,omitempty"`  // Charge is the provider's ID for the payment.
	Receipt  string `json:"receipt,omitempty"` // Receipt is "sent" or "undeliverable", once the mailer has answered.
}

// Status says how far an order has come.
type Status string

// An order is reserved, and then declined or confirmed. A confirmed one may be refunded.
const (
	Reserved  Status = "reserved"
	Declined  Status = "declined"
	Confirmed Status = "confirmed"
	Refunding Status = "refunding"
	Refunded  Status = "refunded"
)
