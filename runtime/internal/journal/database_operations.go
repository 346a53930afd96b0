package journal

// This file implements [Operations] in SQL.

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/reply"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

func (d *database) List(ctx context.Context, filter Filter, limit int) (calls []Call, err error) {
	query, args := d.sql.selectCalls+` WHERE id > $1`, []any{filter.AfterID}
	mustEqual := func(column string, value any) {
		args = append(args, value)
		query += fmt.Sprintf(` AND %s = $%d`, column, len(args))
	}
	if filter.ID != "" {
		mustEqual("id", filter.ID)
	}
	if filter.Key != "" {
		mustEqual("call_key", []byte(filter.Key))
	}
	if filter.Scope != nil {
		mustEqual("scope", []byte(*filter.Scope))
	}
	if filter.StuckOnly {
		query += ` AND ` + d.sql.isStuck
	}
	query += fmt.Sprintf(` ORDER BY id LIMIT %d`, limit)
	err = d.readForOperator(ctx, func(ctx context.Context, db sqldb.Querier) error {
		calls, err = readCalls(ctx, db, query, args...)
		return err
	})
	return calls, err
}

// readForOperator goes ahead of new calls, so that an operator can look at a store that is overloaded.
func (d *database) readForOperator(ctx context.Context, read func(context.Context, sqldb.Querier) error) error {
	err := d.db.Read(ctx, sqldb.Begun, read)
	if err != nil && strings.Contains(err.Error(), mysqlTableDenied) {
		return fmt.Errorf("%w; this user can't tell whether steps or an outbox have stored requests, so it needs %s, "+
			"where CREATE only lets MySQL name a table that may not exist, and SELECT on %s if that does exist",
			err, d.sql.Rename("GRANT SELECT, CREATE ON idem_records_pending"), d.sql.Rename("idem_records_steps"))
	}
	return d.blameSchema(ctx, err)
}

// mysqlTableDenied is MySQL's error for a table on which the user has no grant, whether or not it exists.
const mysqlTableDenied = "Error 1142"

func (d *database) Steps(ctx context.Context, id string) (steps []Step, err error) {
	err = d.readForOperator(ctx, func(ctx context.Context, db sqldb.Querier) error {
		steps, err = d.readSteps(ctx, db, id)
		return err
	})
	return steps, err
}

func (d *database) EachStep(ctx context.Context, take func(idemtype.RecordID, string)) error {
	query := d.sql.Rename(fmt.Sprintf(`SELECT c.call_key, c.scope, c.service, c.method, s.name
		FROM idem_records_steps AS s JOIN idem_records_pending AS c ON c.id = s.call_id WHERE s.kind IN (%d, %d)`, StepCall, StepGiven))
	err := d.db.ReadWholeTable(ctx, func(ctx context.Context, db sqldb.Querier) error {
		return db.Query(ctx, func(row sqldb.Row) error {
			var key, scope, service, method, name []byte
			err := row.Scan(&key, &scope, &service, &method, &name)
			take(idemtype.RecordID{Key: string(key), Scope: string(scope), Service: string(service), Method: string(method)}, string(name))
			return err
		}, query)
	})
	if err != nil && d.sql.NoTable(err) {
		return ErrNoTables
	}
	return err
}

func (d *database) StoreTerms(ctx context.Context, id, name string, terms []byte) error {
	return d.write(ctx, statement(d.sql.storeTerms, id, []byte(name), terms))
}

func (d *database) Intervene(ctx context.Context, call Call, decide func(Call, []Step) (Change, error)) error {
	call.Token = reply.NewOperatorToken()
	return d.transact(ctx, sqldb.Begun, func(ctx context.Context, tx sqldb.Querier) ([]sqldb.Statement, error) {
		if call.Outbox == "" {
			if _, err := tx.Exec(ctx, d.sql.moveFence, fenceArgs(call)...); err != nil {
				return nil, err
			}
		}
		found, err := readCalls(ctx, tx, d.sql.lockCall, call.ID)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, ErrLost
		}
		steps, err := d.readSteps(ctx, tx, call.ID)
		if err != nil {
			return nil, err
		}
		current := found[0]
		change, err := decide(current, steps)
		current.Token = call.Token
		return d.changeStatements(current, change), err
	})
}

func (d *database) changeStatements(call Call, change Change) []sqldb.Statement {
	if change.Remove {
		return []sqldb.Statement{statement(d.sql.deleteCall, call.ID)}
	}
	if call.Outbox == "" && change.Answer != nil {
		call.Keep = max(call.Keep, change.Keep)
		return d.answerStatements(call, change.Answer)
	}
	writes := []sqldb.Statement{
		statement(d.sql.resume, call.ID, call.Token, delayArg(0), call.resumedFor(change).Microseconds(), orNull(change.Answer)),
	}
	for _, step := range change.Give {
		writes = append(writes, statement(d.sql.giveStep, call.ID, []byte(step.Name), int64(StepGiven), step.Result))
	}
	for _, name := range change.Forget {
		writes = append(writes, statement(d.sql.forgetStep, call.ID, []byte(name)))
	}
	return writes
}

func (d *database) Survey(ctx context.Context) (backlogs []idemtype.Backlog, err error) {
	err = d.read(ctx, func(ctx context.Context, db sqldb.Querier) error {
		backlogs = nil
		return db.Query(ctx, func(row sqldb.Row) error {
			var outbox, service, method []byte
			var all, stuck, waiting, oldest, now int64
			err := row.Scan(&outbox, &service, &method, &all, &stuck, &waiting, &oldest, &now)
			backlogs = append(backlogs, idemtype.Backlog{
				Outbox: string(outbox), Service: string(service), Method: string(method),
				Pending: all - stuck - waiting, Waiting: waiting, Stuck: stuck, Oldest: time.Duration(max(0, now-oldest)) * time.Microsecond,
			})
			return err
		}, d.sql.survey)
	})
	return backlogs, err
}

func (d *database) Hasten(ctx context.Context) error {
	return d.write(ctx, statement(d.sql.hasten, delayArg(0)), statement(d.sql.ageSends, delayArg(longAgo)))
}
