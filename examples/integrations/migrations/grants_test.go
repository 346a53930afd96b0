package migrations

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func TestTheManualsGrantsAreEnough(t *testing.T) {
	ctx, database := t.Context(), testdb.New(t, testdb.Postgres)
	owner := database.Open(t)
	testdb.Check(t, sqlstore.Migrate(ctx, owner, sqlstore.Postgres))
	testdb.Check(t, durable.Migrate(ctx, openStore(t, owner, sqlstore.Postgres)))

	// Roles belong to the whole server, so this one has a name of its own, and is dropped afterwards.
	role := "idemgen_test_" + strings.ToLower(rand.Text())
	grants := strings.ReplaceAll(manualsBlock(t, "sql", "GRANT"), "TO app", "TO "+role)
	_, err := owner.ExecContext(ctx, "CREATE ROLE "+role+";"+grants)
	testdb.Check(t, err)
	t.Cleanup(func() {
		_, err := owner.ExecContext(context.WithoutCancel(ctx), "DROP OWNED BY "+role+"; DROP ROLE "+role)
		testdb.Check(t, err)
	})

	database.DSN += "&role=" + role
	db := database.Open(t)
	if _, err := db.ExecContext(ctx, "DELETE FROM idem_records_schema"); err == nil {
		t.Fatal("the connection has more than the role's rights")
	}
	store := openStore(t, db, sqlstore.Postgres)
	checkStepRunsOnce(t, store)
	_, err = store.Purge(ctx)
	testdb.Check(t, errors.Join(err, sqlstore.Migrate(ctx, db, sqlstore.Postgres), durable.Migrate(ctx, store)))
}
