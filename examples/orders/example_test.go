package orders_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/idemgen/idemgen/examples/orders"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "orders")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "orders.db"))
	check(err)
	defer func() { check(store.Close()) }()
	_, err = store.Pool().ExecContext(ctx, orders.Schema+"; INSERT INTO stock VALUES ('tea', 5), ('pot', 0)")
	check(err)

	service, err := orders.NewOrdersServer(orders.Shop{Store: store}, store, idem.Unscoped)
	check(err)
	server := httptest.NewServer(idemhttp.NewHandler(service))
	defer server.Close()
	client := orders.NewOrdersClient(idemhttp.NewTransport(server.URL))

	// The customer clicks twice. The cart is the key, and sent_at is no part of the fingerprint.
	for range 2 {
		order, err := client.Place(ctx, orders.PlaceRequest{CartID: "cart-1", Items: []orders.Item{{SKU: "tea", Quantity: 2}}, SentAt: new(time.Now())})
		fmt.Println("order", order.ID, err)
	}

	_, err = client.Place(ctx, orders.PlaceRequest{CartID: "cart-2", Items: []orders.Item{{SKU: "tea", Quantity: 1}, {SKU: "pot", Quantity: 1}}})
	fmt.Println("out of stock:", errors.Is(err, orders.ErrOutOfStock))

	left, err := client.Stock(ctx, orders.StockRequest{SKU: "tea"})
	fmt.Println("tea left:", left, err)
	// Output:
	// order 1 <nil>
	// order 1 <nil>
	// out of stock: true
	// tea left: 3 <nil>
}
