package journal

// This file turns calls and steps into arguments, and rows into calls and steps.

import (
	"context"
	"database/sql"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

// fenceArgs returns the five arguments that name a run's record and token, followed by more.
func fenceArgs(run Call, more ...any) []any {
	id := run.Record
	args := append(make([]any, 0, 5+len(more)), []byte(id.Key), []byte(id.Scope), []byte(id.Service), []byte(id.Method), run.Token)
	return append(args, more...)
}

func insertArgs(call Call, timing Timing) []any {
	var wakes any
	if call.waitsAtFirst(timing) {
		wakes = delayArg(timing.Due)
	}
	return fenceArgs(call, call.ID, int64(call.Queue), []byte(call.Outbox), call.Request, call.Fingerprint, call.Trace,
		int64(call.Keep), int64(call.RecoverFor), int64(call.Attempts),
		delayArg(timing.Due), timing.Deadline.Microseconds(), timing.SendBy.Microseconds(),
		int64(call.Partition), call.firstLine(timing.Due).number(), wakes)
}

func stepArgs(run Call, step Step) []any {
	return fenceArgs(run, run.ID, []byte(step.Name), int64(step.Kind), orNull(step.Result))
}

// delayArg returns the argument for a time that lies delay ahead. It is NULL for a time that never comes.
func delayArg(delay time.Duration) any {
	switch delay {
	case idemtype.Forever:
		return nil
	case 0:
		return (-2 * time.Millisecond).Microseconds() // SQLite rounds up, and would not find the call due yet.
	}
	return delay.Microseconds()
}

// orNull returns NULL for an empty slice. Some drivers would send even a nil slice as an empty value.
func orNull(data []byte) any {
	if len(data) == 0 {
		return nil
	}
	return data
}

func readCalls(ctx context.Context, db sqldb.Querier, query string, args ...any) (calls []Call, _ error) {
	err := db.Query(ctx, func(row sqldb.Row) error {
		var c Call
		var outbox, key, scope, service, method, lastError []byte
		var line, resumed int64
		var created, due, deadline, sendBy, wakes, runEnds, now sql.NullInt64
		err := row.Scan(&c.ID, (*int64)(&c.Queue), &outbox, &key, &scope, &service, &method, &c.Request, &c.Fingerprint, &c.Trace,
			(*int64)(&c.Keep), (*int64)(&c.RecoverFor), &c.Token, &c.Attempts, &lastError, &c.Answer, &c.Note, (*int64)(&c.Partition), &line, &resumed,
			&created, &due, &deadline, &sendBy, &wakes, &runEnds, &now)
		c.Record = idemtype.RecordID{Key: string(key), Scope: string(scope), Service: string(service), Method: string(method)}
		c.Outbox, c.LastError = string(outbox), string(lastError)
		c.Created, c.Due, c.Deadline, c.SendBy, c.Now = timeOf(created), timeOf(due), timeOf(deadline), timeOf(sendBy), timeOf(now)
		c.Waiting, c.Resumed, c.line, c.RunEnds = wakes.Int64 > now.Int64, resumed == 1, lineAt(c.Queue, line), timeOf(runEnds)
		calls = append(calls, c)
		return err
	}, query, args...)
	return calls, err
}

func (d *database) readSteps(ctx context.Context, db sqldb.Querier, id string) (steps []Step, _ error) {
	err := db.Query(ctx, func(row sqldb.Row) error {
		var name, result, topic, terms []byte
		var kind int
		var started, updated, wakes sql.NullInt64
		err := row.Scan(&name, &kind, &result, &topic, &terms, &started, &updated, &wakes)
		steps = append(steps, Step{
			Name: string(name), Kind: StepKind(kind), Result: result, Topic: string(topic), Terms: terms,
			Started: timeOf(started), Updated: timeOf(updated), Wakes: timeOf(wakes),
		})
		return err
	}, d.sql.readSteps, id)
	return steps, err
}

func timeOf(micros sql.NullInt64) time.Time {
	if !micros.Valid {
		return time.Time{}
	}
	return time.UnixMicro(micros.Int64).UTC()
}
