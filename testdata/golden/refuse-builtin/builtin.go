package refuse

import "context"

type string []byte

//idem:service
type Bank interface {
	Pay(ctx context.Context) error
}
