package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// Error numbers of MySQL and MariaDB.
const (
	mysqlRecordChanged = "1020"
	mysqlDuplicate     = "1062"
	mysqlNoTable       = "1146"
	mysqlLockTimeout   = "1205"
	mysqlDeadlock      = "1213"
)

var mysqlDialect = records.Dialect{
	Name:     "mysql",
	Quote:    "`",
	Now:      `UTC_TIMESTAMP(6)`,
	FromNow:  `UTC_TIMESTAMP(6) + INTERVAL CAST(%s AS SIGNED) MICROSECOND`,
	Micros:   `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', %s)`,
	InWindow: `FROM DUAL WHERE TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', UTC_TIMESTAMP(6)) BETWEEN $10 AND $11`,
	OnUpdate: `, revision = revision + 1`,
	// A plain DELETE would wait for any running call whose row its scan touches.
	Purge: `DELETE idem_records FROM (
			SELECT call_key AS k, scope AS s, service AS v, method AS m FROM idem_records AS candidates FORCE INDEX (expires)
			WHERE expires <= UTC_TIMESTAMP(6) ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED
		) AS due STRAIGHT_JOIN idem_records FORCE INDEX (PRIMARY) ON call_key = k AND scope = s AND service = v AND method = m
		WHERE expires <= UTC_TIMESTAMP(6)`,
	Retryable: func(err error) bool {
		return isMySQLError(err, mysqlDuplicate, mysqlLockTimeout, mysqlDeadlock, mysqlRecordChanged)
	},
	NoTable: func(err error) bool { return isMySQLError(err, mysqlNoTable) },
}

// The statements of a claim take [records.ClaimArgs], then a lock's ID and a wait_timeout.
type mysql struct {
	*Store

	// named is for Oracle's MySQL, where an insert waits at least a second for a
	// row. A lock named after the ID, which need not be waited for, comes first.
	named bool

	// compound is for MariaDB outside Galera, which runs several statements in one round trip.
	compound bool

	waitTimeout int64 // the sessions' own, in seconds

	insertSQL, claimSQL, finishSQL, restoreSQL, heldSQL string
}

func newMySQL(ctx context.Context, s *Store) (engine, error) {
	settings := map[string]string{}
	err := s.pool.Query(ctx, func(row records.Row) error {
		var name, value string
		err := row.Scan(&name, &value)
		settings[name] = value
		return err
	}, `SHOW SESSION VARIABLES WHERE Variable_name IN ('version', 'wsrep_on', 'autocommit', 'wait_timeout')`)
	if err != nil {
		return nil, fmt.Errorf("sqlstore: read MySQL's settings: %w", err)
	}
	if settings["autocommit"] != "ON" {
		return nil, errors.New("sqlstore: the connections have autocommit off, so records would not be committed; turn it on")
	}
	mariaDB, galera := strings.Contains(settings["version"], "MariaDB"), settings["wsrep_on"] == "ON"

	dialect := mysqlDialect
	if mariaDB && galera {
		dialect.Fresh = `SET STATEMENT wsrep_sync_wait = 3 FOR `
	}
	s.table = records.NewTable(s.pool, dialect, s.config)
	e := &mysql{Store: s, named: !mariaDB, compound: mariaDB && !galera}
	if e.waitTimeout, err = strconv.ParseInt(settings["wait_timeout"], 10, 64); err != nil {
		return nil, fmt.Errorf("sqlstore: read MySQL's wait_timeout: %w", err)
	}
	e.compose()
	s.table.Held, s.pool.deaf = e.held, true
	return e, nil
}

func (e *mysql) compose() {
	insert := e.table.Rename(mysqlDialect.InsertInWindow())
	e.heldSQL = e.table.Rename(`SELECT COUNT(*) FROM idem_records` + records.WhereID)
	e.finishSQL = e.table.Rename(updateReply)
	e.restoreSQL = fmt.Sprintf("SET autocommit = 1, wait_timeout = %d", e.waitTimeout)
	if e.named {
		e.insertSQL = insert + ` AND GET_LOCK(` + lockName("$12") + `, 0)`
	} else {
		e.insertSQL = `SET STATEMENT innodb_lock_wait_timeout = 0 FOR ` + insert
	}
	e.claimSQL = e.insertSQL
	if e.compound {
		e.claimSQL = `BEGIN NOT ATOMIC ` + e.insertSQL + `; SET wait_timeout = $13; ` + records.Savepoint + `; END`
		e.finishSQL = `BEGIN NOT ATOMIC ` + e.finishSQL + `; IF ROW_COUNT() = 1 THEN COMMIT; ` + e.restoreSQL + `; END IF; END`
	}
}

func (e *mysql) ready(ctx context.Context) error {
	schema, name := e.table.Name()
	var storage string
	const query = `SELECT engine FROM information_schema.tables
		WHERE table_schema = COALESCE(NULLIF($1, ''), DATABASE()) AND table_name = $2`
	if err := e.pool.Query(ctx, records.Into(&storage), query, schema, name); err != nil {
		return fmt.Errorf("sqlstore: read the storage engine of table %s: %w", name, err)
	}
	if storage != "InnoDB" {
		return fmt.Errorf("sqlstore: table %s has the storage engine %s; it needs InnoDB to roll back", name, storage)
	}
	return e.pool.prepare(ctx, append(e.table.Statements(), e.insertSQL, e.claimSQL, e.finishSQL, e.heldSQL)...)
}

// held reads uncommitted, which sees a claim and locks nothing.
func (e *mysql) held(ctx context.Context, id idem.RecordID) (bool, error) {
	var rows int
	err := e.pool.inTx(ctx, sql.LevelReadUncommitted, func(tx records.Querier) error {
		return tx.Query(ctx, records.Into(&rows), e.heldSQL, records.IDArgs(id)...)
	})
	return err == nil && rows > 0, err
}

// lockName includes the database, because all databases of a server share their locks.
func lockName(lockID string) string {
	return `CONCAT_WS('.', 'idem', CRC32(DATABASE()), CAST(` + lockID + ` AS SIGNED))`
}

func (e *mysql) insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	if !e.named {
		return records.WriteClaim(ctx, e.pool, claim, e.insertSQL, records.ClaimArgs(claim))
	}
	// The lock must be released on the connection that took it.
	tx, record, err := e.begin(ctx, claim)
	t, claimed := tx.(*transaction)
	if !claimed {
		return record, err
	}
	return record, t.conclude(ctx, func() error { return t.end(t.raw.Commit, nil) })
}

// claim shortens wait_timeout, so that the server frees the ID if this host goes silent.
func (e *mysql) claim(ctx context.Context, t *transaction) (bool, error) {
	args := append(records.ClaimArgs(t.claim), e.table.LockID(t.claim.ID), e.silence(t.claim))
	if e.compound {
		affected, err := t.own.Exec(ctx, e.claimSQL, args...)
		t.tuned = err == nil || !mysqlDialect.Retryable(err)
		return err == nil && affected == 1, err
	}
	t.tuned = e.named
	claimed, err := t.insertAndMark(ctx, e.claimSQL, args)
	if claimed && t.claim.Timeout > 0 {
		t.tuned = true
		_, err = t.own.Exec(ctx, fmt.Sprintf("SET wait_timeout = %d", e.silence(t.claim)))
	}
	return claimed && err == nil, err
}

func (e *mysql) silence(claim idem.Claim) int64 {
	if claim.Timeout <= 0 {
		return e.waitTimeout
	}
	return int64((records.LongestSilence(claim) + time.Second - 1) / time.Second)
}

func (e *mysql) finish(ctx context.Context, t *transaction, reply []byte) error {
	err := t.writeReply(ctx, e.finishSQL, reply)
	if e.compound && err == nil {
		t.tuned = false
	}
	return err
}

// checkOpen relies on a savepoint being forgotten at once outside a transaction.
func (*mysql) checkOpen(ctx context.Context, t *transaction) error {
	if _, err := t.own.Exec(ctx, "SAVEPOINT idem_probe"); err != nil {
		return err
	}
	_, err := t.own.Exec(ctx, "RELEASE SAVEPOINT idem_probe")
	return err
}

// contain makes statements after a deadlock join a new transaction, which lacks
// the savepoint and so is never committed.
func (*mysql) contain(ctx context.Context, t *transaction) error {
	t.tuned = true
	_, err := t.own.Exec(ctx, "SET autocommit = 0")
	return err
}

func (e *mysql) restore(ctx context.Context, t *transaction) error {
	query := e.restoreSQL
	if e.named {
		query += `, @idem_released = RELEASE_LOCK(` + lockName(strconv.FormatInt(e.table.LockID(t.claim.ID), 10)) + `)`
	}
	_, err := t.conn.ExecContext(ctx, query)
	return err
}

func (*mysql) conflict(err error) bool { return isMySQLError(err, mysqlDeadlock, mysqlRecordChanged) }

var mysqlErrorText = regexp.MustCompile(`^(?i:error) (\d+)\b`)

// isMySQLError goes by the text, as the driver's error type cannot be imported.
func isMySQLError(err error, numbers ...string) bool {
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk that errors.As would do
	case nil:
		return false
	case interface{ Unwrap() error }:
		return isMySQLError(wrapper.Unwrap(), numbers...)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(wrapper.Unwrap(), func(err error) bool { return isMySQLError(err, numbers...) })
	}
	match := mysqlErrorText.FindStringSubmatch(err.Error())
	return match != nil && slices.Contains(numbers, match[1])
}
