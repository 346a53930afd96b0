// Package waiting finds the calls that need a person, for the operator's page and for the gauge.
package waiting

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/backend"
	"github.com/idemgen/idemgen/runtime/internal/journal"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// These are the statuses of package idemops that need a person.
const (
	stuck         = "stuck"
	indeterminate = "indeterminate"
	inDoubt       = "in_doubt"
	lapsed        = "lapsed"
)

// Statuses returns the statuses that need a person, the most pressing first.
func Statuses() []string { return []string{stuck, indeterminate, inDoubt, lapsed} }

// A Call is what a list shows of a call.
type Call struct {
	ID        idem.RecordID
	Status    string
	Created   time.Time
	LastError string

	// These are set for an outbox's entry.
	Outbox, EntryID string
}

// Ref returns a short name that tells the call from the others in its store.
func (c Call) Ref() string {
	form := make([]byte, 0, 256)
	for _, part := range [...]string{c.ID.Key, c.ID.Scope, c.ID.Service, c.ID.Method, c.EntryID} {
		form = append(binary.AppendUvarint(form, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(form)
	return hex.EncodeToString(sum[:8])
}

// Position returns a text that sorts calls by age, the oldest first.
func (c Call) Position() string { return fmt.Sprintf("%014x%s", c.Created.UnixMicro(), c.Ref()) }

// A Query chooses one page of calls.
type Query struct {
	Status string // It is empty for all.
	After  string // It is the position of the previous page's last call.
	Limit  int
}

// A Page holds the oldest calls that a query chooses, and counts all that need a person.
type Page struct {
	Calls  []Call
	Counts map[string]int64 // It has a count for each status that any call has.

	query     Query
	positions []string
}

func newPage(query Query) Page { return Page{Counts: map[string]int64{}, query: query} }

// add counts a call, and keeps it while it is among the oldest. So memory does not grow with the store.
func (p *Page) add(call Call) {
	p.Counts[call.Status]++
	limit := p.query.Limit
	tooNew := limit == 0 || len(p.Calls) == limit && call.Created.After(p.Calls[limit-1].Created)
	if tooNew || p.query.Status != "" && call.Status != p.query.Status {
		return
	}
	if position := call.Position(); position > p.query.After {
		at, repeated := slices.BinarySearch(p.positions, position)
		if repeated { // A scan of Redis may yield a record twice.
			return
		}
		kept := min(len(p.Calls)+1, limit)
		p.Calls, p.positions = slices.Insert(p.Calls, at, call)[:kept], slices.Insert(p.positions, at, position)[:kept]
	}
}

// Survey reads a whole store.
func Survey(ctx context.Context, store idem.Store, query Query) (page Page, err error) {
	if b := backend.Of(store); b != nil && b.SQL != nil {
		page, err = queryRecords(ctx, b.SQL, query)
	} else {
		page, err = scanRecords(ctx, store, query)
	}
	if err != nil {
		return Page{}, err
	}
	j, unsupported := journal.Of(store)
	if unsupported != nil {
		return page, nil // No worker can be made on this store, so nothing in it is stuck.
	}
	for stored, err := range journal.All(ctx, j, journal.Filter{StuckOnly: true}) {
		if err != nil {
			return Page{}, err
		}
		call := Call{ID: stored.Record, Status: stuck, Created: stored.Created, LastError: stored.LastError, Outbox: stored.Outbox}
		if call.Outbox != "" {
			call.EntryID = stored.ID
		}
		page.add(call)
	}
	return page, nil
}

// scanRecords serves any store. A lapsed record needs nobody if its handler never started, or only refused the request.
func scanRecords(ctx context.Context, store idem.Store, query Query) (Page, error) {
	page := newPage(query)
	for record, err := range store.Scan(ctx, idem.Filter{}) {
		if err != nil {
			return page, err
		}
		call := Call{ID: record.ID, Created: record.Created}
		switch {
		case record.State == idem.StateIndeterminate:
			call.Status = indeterminate
		case record.State == idem.StateLapsed && record.Token != reply.UnstartedToken && !reply.IsRefusedToken(record.Token):
			call.Status = lapsed
		case len(record.Reply) > 1 && reply.Kind(record.Reply[1]) == reply.FailureInDoubt:
			call.Status = inDoubt
		default:
			continue
		}
		page.add(call)
	}
	return page, nil
}

// queryRecords is scanRecords in one statement. That has no order and uses no index, because
// an index for it would slow every call, and a table is quickest to read in its own order.
func queryRecords(ctx context.Context, db backend.SQL, query Query) (page Page, err error) {
	d := db.Dialect()
	statement := d.Rename(fmt.Sprintf(`SELECT call_key, scope, service, method, %s,
			CASE WHEN reply IS NOT NULL THEN '%s' WHEN lease_ends IS NULL THEN '%s' ELSE '%s' END
		FROM idem_records
		WHERE substr(reply, 2, 1) = $1 OR reply IS NULL AND (lease_ends IS NULL OR lease_ends <= %s AND token <> %d AND (token & %d) <> %d)`,
		fmt.Sprintf(d.Micros, "created"), inDoubt, indeterminate, lapsed, d.Now, int64(reply.UnstartedToken), reply.MarkMask, reply.RefusedMark))
	err = db.ReadWholeTable(ctx, func(ctx context.Context, db backend.Querier) error {
		page = newPage(query)
		return db.Query(ctx, func(row backend.Row) error {
			var key, scope, service, method []byte
			var created int64
			var call Call
			if err := row.Scan(&key, &scope, &service, &method, &created, &call.Status); err != nil {
				return err
			}
			call.ID = idem.RecordID{Key: string(key), Scope: string(scope), Service: string(service), Method: string(method)}
			call.Created = time.UnixMicro(created).UTC()
			page.add(call)
			return nil
		}, statement, []byte{byte(reply.FailureInDoubt)})
	})
	return page, err
}
