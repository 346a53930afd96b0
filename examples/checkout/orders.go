package checkout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const schema = `
CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, price INTEGER NOT NULL, available INTEGER NOT NULL) STRICT;
CREATE TABLE IF NOT EXISTS orders (
	id       INTEGER PRIMARY KEY,
	item     TEXT    NOT NULL REFERENCES stock,
	quantity INTEGER NOT NULL,
	total    INTEGER NOT NULL,
	email    TEXT    NOT NULL,
	status   TEXT    NOT NULL,
	charge   TEXT    NOT NULL DEFAULT '',
	receipt  TEXT    NOT NULL DEFAULT ''
) STRICT`

const orderColumns = `id, item, quantity, total, email, status, charge, receipt`

// Orders keeps the stock and the orders in SQLite. It knows nothing of keys or reruns:
// it only writes through store.DB(ctx), which in a step is that step's transaction.
type Orders struct {
	store *sqlstore.Store
}

// An Item is something that the shop sells.
type Item struct {
	Name      string
	Price     int64 // Price is in cents.
	Available int64
}

// NewOrders creates the tables, and stocks those of the items that the shop doesn't know yet.
func NewOrders(ctx context.Context, store *sqlstore.Store, items ...Item) (*Orders, error) {
	if _, err := store.DB(ctx).ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	for _, item := range items {
		_, err := store.DB(ctx).ExecContext(ctx,
			`INSERT INTO stock VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, item.Name, item.Price, item.Available)
		if err != nil {
			return nil, err
		}
	}
	return &Orders{store}, nil
}

// Reserve takes the goods off sale, and creates their order.
func (o *Orders) Reserve(ctx context.Context, req OrderRequest) (Order, error) {
	if req.Quantity <= 0 {
		return Order{}, idem.Fail("bad_quantity", "the quantity must be at least 1")
	}
	var price int64
	err := o.store.DB(ctx).QueryRowContext(ctx,
		`UPDATE stock SET available = available - ?1 WHERE item = ?2 AND available >= ?1 RETURNING price`,
		req.Quantity, req.Item).Scan(&price)
	if errors.Is(err, sql.ErrNoRows) {
		return Order{}, ErrOutOfStock
	} else if err != nil {
		return Order{}, err
	}
	return o.queryOrder(ctx,
		`INSERT INTO orders (item, quantity, total, email, status) VALUES (?, ?, ?, ?, ?) RETURNING `+orderColumns,
		req.Item, req.Quantity, price*req.Quantity, req.Email, Reserved)
}

// Confirm notes that a reserved order has been paid for.
func (o *Orders) Confirm(ctx context.Context, id int64, charge string) (Order, error) {
	return o.queryOrder(ctx, `UPDATE orders SET status = ?, charge = ? WHERE id = ? RETURNING `+orderColumns, Confirmed, charge, id)
}

// Release ends a reserved order whose card was declined.
func (o *Orders) Release(ctx context.Context, id int64) (Order, error) {
	return o.restock(ctx, id, Declined)
}

// StartRefund marks a confirmed order as being refunded.
func (o *Orders) StartRefund(ctx context.Context, id int64) (Order, error) {
	order, err := o.Get(ctx, id)
	if err != nil {
		return Order{}, err
	}
	// SQLite runs one writing transaction at a time. On another database, read the order FOR UPDATE.
	if order.Status != Confirmed {
		return Order{}, ErrNotRefundable
	}
	return o.setStatus(ctx, id, Refunding)
}

// FinishRefund ends an order whose money has been paid back.
func (o *Orders) FinishRefund(ctx context.Context, id int64) (Order, error) {
	return o.restock(ctx, id, Refunded)
}

// NoteReceipt stores what became of an order's receipt.
func (o *Orders) NoteReceipt(ctx context.Context, id int64, fate string) error {
	_, err := o.store.DB(ctx).ExecContext(ctx, `UPDATE orders SET receipt = ? WHERE id = ?`, fate, id)
	return err
}

// Get returns an order, or [ErrNoOrder].
func (o *Orders) Get(ctx context.Context, id int64) (Order, error) {
	order, err := o.queryOrder(ctx, `SELECT `+orderColumns+` FROM orders WHERE id = ?`, id)
	if errors.Is(err, sql.ErrNoRows) {
		return Order{}, ErrNoOrder
	}
	return order, err
}

// restock gives an order its last status, and puts its goods back on sale.
func (o *Orders) restock(ctx context.Context, id int64, status Status) (Order, error) {
	order, err := o.setStatus(ctx, id, status)
	if err != nil {
		return Order{}, err
	}
	_, err = o.store.DB(ctx).ExecContext(ctx, `UPDATE stock SET available = available + ? WHERE item = ?`, order.Quantity, order.Item)
	return order, err
}

func (o *Orders) setStatus(ctx context.Context, id int64, status Status) (Order, error) {
	return o.queryOrder(ctx, `UPDATE orders SET status = ? WHERE id = ? RETURNING `+orderColumns, status, id)
}

// queryOrder does not turn a missing row into [ErrNoOrder]. That is a final answer, and a
// step that comes after the charge must not give one: the call would fail with the card charged.
func (o *Orders) queryOrder(ctx context.Context, query string, args ...any) (order Order, err error) {
	err = o.store.DB(ctx).QueryRowContext(ctx, query, args...).
		Scan(&order.ID, &order.Item, &order.Quantity, &order.Total, &order.Email, &order.Status, &order.Charge, &order.Receipt)
	if err != nil {
		return Order{}, fmt.Errorf("orders: %w", err)
	}
	return order, nil
}
