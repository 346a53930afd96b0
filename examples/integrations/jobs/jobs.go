// Package jobs queues a River job in the transaction of a tx method. It is for work that
// needs a schedule, a priority or an order, which idemgen's own outbox does not have.
package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

// A Reminder is a job that tells a customer that a trial is ending.
type Reminder struct {
	Customer string `json:"customer"`
}

// Kind implements [river.JobArgs].
func (Reminder) Kind() string { return "reminder" }

// Trials implements a service whose method has mode=tx. River must use the store's database.
type Trials struct {
	Store  *pgxstore.Store
	Jobs   *river.Client[pgx.Tx]
	Length time.Duration
}

// Start begins a trial, and returns the ID of its reminder. The trial, the job
// and the call's record commit together, so a retry makes no second job.
func (t *Trials) Start(ctx context.Context, customer string) (int64, error) {
	ends := time.Now().Add(t.Length)
	inserted, err := t.Jobs.InsertTx(ctx, t.Store.Tx(ctx), Reminder{customer}, &river.InsertOpts{ScheduledAt: ends})
	if err != nil {
		return 0, err
	}
	_, err = t.Store.DB(ctx).Exec(ctx, `INSERT INTO trials (customer, ends) VALUES ($1, $2)`, customer, ends)
	return inserted.Job.ID, err
}
