package idemgrpc_test

import (
	"context"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemgrpc/internal/bankpb"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// A sqlBank writes a row for each order, and only then refuses the order "refused".
type sqlBank struct {
	bankpb.UnimplementedBankServer
	store *sqlstore.Store
}

func (b sqlBank) Transfer(ctx context.Context, order *bankpb.Order) (*bankpb.Receipt, error) {
	receipt := &bankpb.Receipt{}
	if err := b.store.DB(ctx).QueryRowContext(ctx, `INSERT INTO transfers DEFAULT VALUES RETURNING id`).Scan(&receipt.Number); err != nil {
		return nil, err
	}
	if order.GetRequestId() == "refused" {
		return nil, status.Error(codes.FailedPrecondition, "no funds")
	}
	return receipt, nil
}

func TestAHandlerWritesThroughTheCallsTransaction(t *testing.T) {
	ctx := t.Context()
	store, err := sqlitestore.Open(ctx, filepath.Join(t.TempDir(), "bank.db"))
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	_, err = store.DB(ctx).ExecContext(ctx, `CREATE TABLE transfers (id INTEGER PRIMARY KEY)`)
	check(t, err)
	client := new(testBank).serve(t, store, sqlBank{store: store}, testMethods, loseReplies(1)).client(t)

	if receipt, err := client.Transfer(ctx, &bankpb.Order{RequestId: "paid"}); receipt.GetNumber() != 1 {
		t.Errorf("after a lost reply, got %v, %v", receipt, err)
	}
	_, err = client.Transfer(ctx, &bankpb.Order{RequestId: "refused"})
	wantError(t, err, codes.FailedPrecondition, idem.Failed)

	var rows int
	check(t, store.DB(ctx).QueryRowContext(ctx, `SELECT count(*) FROM transfers`).Scan(&rows))
	if rows != 1 {
		t.Errorf("got %d transfers, want 1", rows)
	}
}
