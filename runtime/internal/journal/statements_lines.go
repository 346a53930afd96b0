package journal

// This file has the SQL that finds and claims the calls that are due.

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

type lineStatements struct {
	// These take a queue first.
	newlyDue, linesBetween, claimOldest, claimYoungest, claimAfter string

	// claimMany takes lists of queues, lines and limits.
	claimMany string

	// These take the IDs that [statements.forEach] gives them.
	lineUp, hold, park, explain string

	// These are columns that give 1 if something is due. The first has {queue} in place of a number.
	queueDue, topicDue string
}

// joinsLine returns the assignments that put a call in its line, where it has the place of its age.
func joinsLine(tier string) string {
	return fmt.Sprintf(`due = created, line = part + %d * %s`, int64(1)<<partitionBits, tier)
}

func (s *statements) defineLines(selectCalls string) {
	// A worker that knows nothing of lines leaves a call in its line when it claims it, so due is checked too.
	where := func(queue, line string) string {
		return s.lineIndex + ` WHERE ` + s.lineQueue + ` = ` + queue + ` AND ` + line + ` AND due <= ` + s.indexableNow
	}
	inLine, page := selectCalls+where(`$1`, `line = $2`), ` LIMIT `+strconv.Itoa(PageSize)
	place := fmt.Sprintf(s.later, s.epoch, `$4`)
	tier := fmt.Sprintf(`CASE attempts WHEN 0 THEN %d WHEN 1 THEN %d ELSE %d END`, FirstTry, SecondTry, LaterTry)
	list := func(parameter string) string { return `CAST(string_to_array(` + parameter + `, ',') AS bigint[])` }
	s.define(map[*string]string{
		&s.newlyDue:      `SELECT id, part, attempts FROM idem_records_pending` + where(`$1`, `line = 0`) + ` ORDER BY due` + page + s.skipLocked,
		&s.linesBetween:  `SELECT line FROM idem_records_pending` + where(`$1`, `line > $2 AND line <= $3`) + ` ORDER BY line` + page,
		&s.claimOldest:   inLine + ` ORDER BY due, id LIMIT $3` + s.skipLocked,
		&s.claimYoungest: inLine + ` ORDER BY due DESC, id DESC LIMIT $3` + s.skipLocked,
		&s.claimAfter:    inLine + ` AND due >= ` + place + ` AND (due > ` + place + ` OR id > $5) ORDER BY due, id LIMIT $3` + s.skipLocked,
		&s.claimMany: `SELECT found.* FROM unnest(` + list(`$1`) + `, ` + list(`$2`) + `, ` + list(`$3`) + `) AS share (of_queue, of_line, most),
			LATERAL (` + selectCalls + where(`of_queue`, `line = of_line`) + ` ORDER BY due, id LIMIT most` + s.skipLocked + `) AS found`,

		&s.lineUp: `UPDATE idem_records_pending SET ` + joinsLine(tier) + ` WHERE ` + s.ids,
		&s.hold: `UPDATE idem_records_pending SET token = $2, attempts = attempts + 1, line = 0, signalled = 0, due = ` + s.fromNow(`$3`) + `,
			run_ends = ` + s.fromNow(`$4`) + `, wakes = CASE WHEN wakes > ` + s.Now + ` THEN ` + s.Now + ` ELSE wakes END WHERE ` + s.ids,
		&s.park:    `UPDATE idem_records_pending SET line = 0, due = NULL WHERE ` + s.ids,
		&s.explain: `UPDATE idem_records_pending SET last_error = $2 WHERE ` + s.ids,

		&s.queueDue: `CASE WHEN (SELECT MIN(due) FROM idem_records_pending WHERE queue = {queue}) <= ` + s.Now + ` THEN 1 ELSE 0 END`,
		&s.topicDue: `CASE WHEN (SELECT MIN(due) FROM idem_records_topics) <= ` + s.Now + ` THEN 1 ELSE 0 END`,
	})
}

// dueColumns returns a column for the topics, and then one for each queue.
func (s *statements) dueColumns(queues []Queue) []string {
	columns := []string{s.topicDue}
	for _, queue := range queues {
		columns = append(columns, strings.Replace(s.queueDue, "{queue}", strconv.FormatInt(int64(queue), 10), 1))
	}
	return columns
}

// claimQueries returns the queries that find and lock the calls for some shares.
func (s *statements) claimQueries(shares []Share) (queries []sqldb.Statement) {
	var lists [3][]string
	for _, share := range shares {
		queue, line, limit := int64(share.Line.Queue), share.Line.number(), int64(share.reads())
		switch {
		case share.Youngest:
			queries = append(queries, statement(s.claimYoungest, queue, line, limit))
		case share.After.ID != "":
			queries = append(queries, statement(s.claimAfter, queue, line, limit, share.After.Due.UnixMicro(), share.After.ID))
		case !s.hasArrays || len(shares) == 1:
			queries = append(queries, statement(s.claimOldest, queue, line, limit))
		default:
			for i, number := range [...]int64{queue, line, limit} {
				lists[i] = append(lists[i], strconv.FormatInt(number, 10))
			}
		}
	}
	if lists[0] != nil {
		queries = append(queries, statement(s.claimMany, strings.Join(lists[0], ","), strings.Join(lists[1], ","), strings.Join(lists[2], ",")))
	}
	return queries
}
