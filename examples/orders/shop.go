// Package orders is a service that is declared in YAML. Its types, errors, interface, client and
// server are generated from orders.yaml, and so is an OpenAPI document; only [Shop] is written by hand.
package orders

import (
	"cmp"
	"context"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

//go:generate go tool idemgen -openapi orders.yaml

// Schema creates the shop's tables in SQLite.
const Schema = `
CREATE TABLE IF NOT EXISTS stock (sku TEXT PRIMARY KEY, quantity INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, shipping TEXT NOT NULL)`

// Shop implements [Orders] on the database of its store.
type Shop struct {
	Store *sqlstore.Store
}

// Place needs no undoing when an item is out of stock: a declared error rolls back what it wrote.
func (s Shop) Place(ctx context.Context, req PlaceRequest) (Order, error) {
	db := s.Store.DB(ctx)
	for _, item := range req.Items {
		if item.Quantity <= 0 {
			return Order{}, ErrBadQuantity
		}
		result, err := db.ExecContext(ctx, "UPDATE stock SET quantity = quantity - ?1 WHERE sku = ?2 AND quantity >= ?1", item.Quantity, item.SKU)
		if err != nil {
			return Order{}, err
		}
		if taken, err := result.RowsAffected(); err != nil || taken == 0 {
			return Order{}, cmp.Or(err, ErrOutOfStock)
		}
	}
	var order Order
	err := db.QueryRowContext(ctx, "INSERT INTO orders (shipping) VALUES (?) RETURNING id", cmp.Or(req.Shipping, ShippingStandard)).Scan(&order.ID)
	return order, err
}

// Stock counts an unknown product as sold out.
func (s Shop) Stock(ctx context.Context, req StockRequest) (int32, error) {
	var left int32
	err := s.Store.DB(ctx).QueryRowContext(ctx, "SELECT COALESCE(SUM(quantity), 0) FROM stock WHERE sku = ?", req.SKU).Scan(&left)
	return left, err
}
