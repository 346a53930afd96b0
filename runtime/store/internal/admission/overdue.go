package admission

import "context"

// SetAside takes a connection out of its pool while a statement is still running on
// it. The function that it returns is called when the statement ends.
type SetAside func() (ended func())

// Await runs a statement that commits, and waits for it until ctx ends. It never
// cancels the statement. PostgreSQL answers a cancel by making the commit visible
// without its synchronous standby, and a retry would then replay an answer that a
// failover can lose.
//
// A statement that is still running when ctx ends is overdue, and its connection is
// set aside. Otherwise connections to a host that has vanished would fill the pool,
// and keep it from reaching the new primary.
func (g *Gate) Await(ctx context.Context, setAside SetAside, statement func(context.Context) error) error {
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = statement(context.WithoutCancel(ctx))
	}()
	select {
	case <-ended:
		return err
	case <-ctx.Done():
	}
	g.overdue.Add(1)
	afterwards := setAside()
	go func() {
		<-ended
		afterwards()
		g.overdue.Add(-1)
	}()
	return &OverdueError{ended, ctx.Err()}
}

// An OverdueError is how [Gate.Await] fails when it stops waiting.
type OverdueError struct {
	Ended <-chan struct{} // It is closed when the statement ends.
	cause error
}

func (e *OverdueError) Error() string {
	return "the database has not answered in time, and the statement may still take effect: " + e.cause.Error()
}

func (e *OverdueError) Unwrap() error { return e.cause }

// AwaitCount is [Gate.Await] for a statement that counts the rows that it affects.
func AwaitCount(ctx context.Context, g *Gate, setAside SetAside, statement func(context.Context) (int64, error)) (int64, error) {
	var affected int64
	err := g.Await(ctx, setAside, func(ctx context.Context) (err error) {
		affected, err = statement(ctx)
		return err
	})
	if err != nil {
		return 0, err // The statement may still be running, so affected can't be read.
	}
	return affected, nil
}

// Overdue returns how many statements [Gate.Await] has stopped waiting for, and are still running.
func (g *Gate) Overdue() int { return int(g.overdue.Load()) }

// MayWrite refuses to start a write while more are overdue than the pool has
// connections. So at most twice that many connections are ever set aside.
func (g *Gate) MayWrite() error {
	if overdue := g.Overdue(); overdue > 0 && overdue > g.size() {
		return overloaded("the database has not answered %d writes; it may be waiting for a synchronous standby", overdue)
	}
	return nil
}
