package refuse

import "context"

type SecondClient struct{}

//idem:service
type InTest interface {
	Do(ctx context.Context) error
}
