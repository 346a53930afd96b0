package records

import (
	"context"
	"iter"

	"github.com/idemgen/idemgen/runtime/idem"
)

const pageSize = 500

type listing struct {
	id         idem.RecordID
	unanswered bool
}

// Scan implements [idem.Store]. It walks the primary key a page of IDs at a
// time and reads each match by itself. So no statement runs long however few
// records match, one reply is in memory, and the caller runs with no connection held.
func (t *Table) Scan(ctx context.Context, filter idem.Filter) iter.Seq2[idem.Record, error] {
	return func(yield func(idem.Record, error) bool) {
		for entry, err := range t.listFrom(ctx, filter.Key) {
			if err != nil {
				yield(idem.Record{}, err)
				return
			}
			if filter.Key != "" && entry.id.Key != filter.Key {
				return
			}
			if filter.Scope != nil && entry.id.Scope != *filter.Scope || filter.Unanswered && !entry.unanswered {
				continue
			}
			record, err := t.Get(ctx, entry.id)
			gone := record.State == idem.StateAbsent || record.State == idem.StateHeld
			if err == nil && (gone || filter.Unanswered && record.State == idem.StateAnswered) {
				continue
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// listFrom yields all IDs in order, from the first with the given key or a later one.
func (t *Table) listFrom(ctx context.Context, key string) iter.Seq2[listing, error] {
	return func(yield func(listing, error) bool) {
		for after := (idem.RecordID{Key: key}); ; {
			page, err := t.page(ctx, after)
			if err != nil {
				yield(listing{}, err)
				return
			}
			for _, entry := range page {
				if !yield(entry, nil) {
					return
				}
				after = entry.id
			}
			if len(page) < pageSize {
				return
			}
		}
	}
}

func (t *Table) page(ctx context.Context, after idem.RecordID) (page []listing, err error) {
	err = t.attempt(ctx, func(ctx context.Context) error {
		page = nil
		return t.engine.Query(ctx, func(row Row) error {
			var key, scope, service, method []byte
			var unanswered bool
			err := row.Scan(&key, &scope, &service, &method, &unanswered)
			id := idem.RecordID{Key: string(key), Scope: string(scope), Service: string(service), Method: string(method)}
			page = append(page, listing{id, unanswered})
			return err
		}, t.sql.list, IDArgs(after)...)
	})
	return page, err
}
