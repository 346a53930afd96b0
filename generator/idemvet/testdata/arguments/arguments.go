package arguments

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

type fillsIn struct{ store *sqlstore.Store }

func (f fillsIn) Save(ctx context.Context, order *api.Order, notes []string) (*api.Order, error) {
	order.Total = 100                                                                                                  // want the handler of Drafts.Save changes its argument, which a caller never sees through a client or in a replay (fillsIn.Save); return the new value, or change a copy
	order.Items[0].Cents++                                                                                             // want changes its argument
	order.Labels["state"] = "saved"                                                                                    // want changes its argument
	delete(order.Labels, "draft")                                                                                      // want changes its argument
	notes[0] = ""                                                                                                      // want changes its argument
	order.AddFee()                                                                                                     // want Order.AddFee
	return nil, f.store.DB(ctx).QueryRowContext(ctx, "INSERT INTO drafts DEFAULT VALUES RETURNING id").Scan(&order.ID) // want changes its argument
}

type returnsIt struct{}

func (returnsIt) Save(ctx context.Context, order *api.Order, notes []string) (*api.Order, error) {
	if order == nil {
		return nil, context.Canceled
	}
	order.Total = 100
	order.Items[0].Cents++
	order.AddFee()
	return order, nil
}

type tidies struct{ saved int }

func (t *tidies) Save(ctx context.Context, order *api.Order, notes []string) (*api.Order, error) {
	t.saved++
	if order.Currency == "" {
		order.Currency = "EUR"
	}
	order.Currency = cmp.Or(order.Currency, "EUR")
	order.Currency = strings.ToUpper(strings.TrimSpace(order.Currency))
	slices.Sort(notes)
	order.Validate()

	copied := *order
	copied.Total = 100
	copied.AddFee()
	notes = slices.Clone(notes)
	notes[0] = ""
	return nil, nil
}

type byValue struct{}

func (byValue) Pay(ctx context.Context, order api.Order) (string, error) {
	order.ID = "new"
	order.AddFee()
	for _, item := range order.Items {
		item.Cents = 0
	}
	return "", nil
}

type sharesSlice struct{}

func (sharesSlice) Pay(ctx context.Context, order api.Order) (string, error) {
	for i := range order.Items {
		order.Items[i].Cents = 0 // want changes its argument
	}
	return "", nil
}

type replacesSlice struct{}

func (replacesSlice) Pay(ctx context.Context, order api.Order) (string, error) {
	order.Items = slices.Clone(order.Items)
	order.Items[0].Cents = 0
	return "", nil
}
