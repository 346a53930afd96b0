package other

import "context"

type Job struct{ Run func() }

type Secret struct{ value string }

type result struct{ N int }

type Private interface {
	hidden(ctx context.Context) error
	Result(ctx context.Context) (result, error)
}
