package journal

import (
	"context"
	"errors"
	"iter"
)

// pageSize is small because each call comes with its request.
const pageSize = 100

// All yields the calls that match, oldest first, and ends at the first error. The caller
// may use the journal between calls. A database that lacks the tables has no calls.
func All(ctx context.Context, j Operations, filter Filter) iter.Seq2[Call, error] {
	return func(yield func(Call, error) bool) {
		for filter := filter; ; {
			page, err := j.List(ctx, filter, pageSize)
			if err != nil && !errors.Is(err, ErrNoTables) {
				yield(Call{}, err)
				return
			}
			for _, call := range page {
				if !yield(call, nil) {
					return
				}
				filter.AfterID = call.ID
			}
			if len(page) < pageSize {
				return
			}
		}
	}
}
