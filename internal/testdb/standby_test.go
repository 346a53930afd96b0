package testdb

import (
	"fmt"
	"testing"
	"time"
)

func TestPostgresPair(t *testing.T) {
	t.Parallel()
	for _, synchronous := range []bool{false, true} {
		t.Run(fmt.Sprint("synchronous=", synchronous), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			primary, standby := NewPostgresPair(t, synchronous)
			if standby.Admin().exec(ctx, "CREATE TABLE refused ()") == nil {
				t.Fatal("the standby took a write")
			}

			standby.Shutdown()
			written := make(chan error, 1)
			go func() { written <- primary.Admin().exec(ctx, "CREATE TABLE replicated ()") }()
			if synchronous {
				waitUntil(t, primary, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
				Check(t, standby.Restart(ctx))
				Check(t, <-written)
			} else {
				Check(t, <-written)
				Check(t, standby.Restart(ctx))
			}
			waitUntil(t, standby, "SELECT to_regclass('replicated') IS NOT NULL")

			primary.Kill()
			Check(t, standby.Promote(ctx))
			Check(t, standby.Admin().exec(ctx, "INSERT INTO replicated DEFAULT VALUES"))
		})
	}
}

func waitUntil(t *testing.T, server *Server, condition string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(pollInterval) {
		holds, err := server.Admin().holds(t.Context(), condition)
		if Check(t, err); holds {
			return
		}
	}
	t.Fatal("this never held: ", condition)
}
