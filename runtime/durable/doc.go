// Package durable finishes calls whose server and caller have both gone. It needs no
// server but the application's own SQL database.
//
// # Steps
//
// The usual payment writes to the database, calls a provider, and writes again. If the
// server dies in between, something must finish the job. Declare such a method with
// mode=steps, and put each of its effects in a step:
//
//   - [Tx] runs a function in a database transaction, and commits its writes together
//     with its result. So those writes happen at most once.
//   - [Call] runs a function that calls something outside, and gives it a key that is the
//     same on every run. The provider dedupes by that key.
//
// The server stores the request before the handler starts. The first run is part of the
// caller's request, so a healthy call is as synchronous as any other. If that run does
// not finish, a [Worker] in any process runs the handler again from the top. A step that
// has a recorded result then returns it without running. Code outside the steps runs
// every time, so it must have no effects.
//
// Steps are matched by name. They may therefore run concurrently, and a new release may
// add or reorder them. A step that is renamed is a new step, and runs again.
//
// # Errors
//
// A step that returns a declared error of the method, or [idem.Fail], has that error as
// its result: it is recorded, and every run gets it. The handler can then undo its
// earlier steps with further steps, and return the error.
//
// Any other error spoils the run, because nobody knows whether the step took effect.
// Later steps are refused, whatever the handler returns is ignored, and the call is run
// again after a backoff. Meanwhile callers get [idem.ErrInProgress], and generated
// clients wait. A call that has no answer when its recover-for has passed is stuck:
// it is kept, but not run, until an operator resumes or settles it with package idemops.
//
// # The outbox
//
// A service that is declared with //idem:outbox also gets a client that queues its calls.
// A call is stored in the transaction of the code that makes it: that of a tx handler, a
// [Tx] step, an answer function, or [Worker.InTx]. The same worker sends it if and only
// if that transaction commits, and retries it under one key until it has an answer.
//
// # Setting up
//
// Run [Migrate] once, make a worker with [New], and give it to each server that has a
// steps method with [WithWorker]. Keep [Worker.Run] going in at least one process.
// Any number of them may share the work.
package durable
