package journal

// This file lets the writes of concurrent steps calls share commits. A shared commit handles only the
// plain case of each write. It passes over a duplicate, a run that has lost its call and a record that
// is locked. Those are then made alone, by the statements in database_runs.go, which say what is wrong.

import (
	"context"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/groupcommit"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

// maxSharedBytes keeps a large payload, which would gain little, from slowing the writes of others.
const maxSharedBytes = 32 << 10

// A sharingDatabase is a [database] whose Accept, Record and Answer share commits.
type sharingDatabase struct {
	*database
	shared sharedStatements
	writer *groupcommit.Writer[sharedWrite]
}

func newSharingDatabase(d *database) *sharingDatabase {
	s := &sharingDatabase{database: d, shared: newSharedStatements(d.sql)}
	s.writer = groupcommit.New(s.commit)
	return s
}

// Accept is admitted like any new call, before it may share the commits of calls that have begun.
func (s *sharingDatabase) Accept(ctx context.Context, claim idemtype.Claim, call Call, hold time.Duration) (idemtype.Record, error) {
	leave, err := s.db.Admit(ctx, claim)
	if err != nil {
		return idemtype.Record{}, err
	}
	defer leave()
	claim = neverLapsing(claim)
	record := idemtype.Record{ID: claim.ID, State: claim.State, Token: claim.Token, Fingerprint: claim.Fingerprint, Route: claim.Route}
	err = s.share(ctx, acceptRow(claim, s.sql.LockID(claim.ID), &call, hold), func() (err error) {
		record, err = s.accept(ctx, sqldb.Begun, claim, call, hold)
		return err
	})
	if err != nil {
		return idemtype.Record{}, err
	}
	return record, nil
}

func (s *sharingDatabase) Record(ctx context.Context, run Call, step Step) error {
	return s.share(ctx, recordRow(&run, step), func() error { return s.database.Record(ctx, run, step) })
}

func (s *sharingDatabase) Answer(ctx context.Context, run Call, reply []byte) error {
	return s.share(ctx, answerRow(&run, reply), func() error { return s.database.Answer(ctx, run, reply) })
}

func (s *sharingDatabase) share(ctx context.Context, write sharedWrite, alone func() error) error {
	if write.size() > maxSharedBytes {
		return alone()
	}
	return s.writer.Write(ctx, write, alone)
}

// commit is a [groupcommit.Commit]. It runs under no call's context, or a tracer
// would show one caller the arguments of the others.
func (s *sharingDatabase) commit(writes []sharedWrite) (committed []int, inDoubt error) {
	g := groupOf(writes)
	switch err := s.db.Write(context.Background(), sqldb.Begun, g.statements(s.shared)...); {
	case err == nil:
		return g.written(), nil
	case errors.Is(err, idemtype.ErrUnavailable), errors.Is(err, sqldb.ErrNotSent), s.sql.Ended(err):
		return nil, nil // Nothing is on its way any more, and perhaps only one write is to blame.
	default:
		return nil, err
	}
}
