// Package money uses a type that rounds large amounts.
package money

import (
	"context"

	"github.com/Rhymond/go-money"
)

//idem:service
type Payments interface {
	Pay(ctx context.Context, amount *money.Money) error
}
