package outbox

import "context"

// These take the names of an import, a receiver, and the parameters of the constructor.
type (
	durable struct{ N int }
	a       struct{ N int }
	worker  struct{ N int }
	answers struct{ N int }
)

// crowded uses every name that the code of an outbox might want for itself.
//
//idem:service
//idem:outbox
type crowded interface {
	Locals(o context.Context, key, err, durable2, result1 string) (string, int, error)
	adaptLocals(_ context.Context, a a, durable durable) (worker, error)
	outbox(ctx context.Context, result answers) (answers, error)
	Outbox(ctx context.Context) (a, error)
}
