package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	durablepkg "github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/testdata/golden/internal/loopback"
)

// A diary lists what handlers and answer functions were given.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) note(values ...any) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, fmt.Sprintf("%v", values))
	return nil
}

// want ignores the order, since an outbox has none.
func (d *diary) want(t *testing.T, lines ...string) {
	t.Helper()
	loopback.Want(t, slices.Sorted(slices.Values(d.lines)), slices.Sorted(slices.Values(lines)))
}

// callee implements every service of this package.
type callee struct{ diary }

func (c *callee) Send(_ context.Context, mail Mail) (MessageID, error) {
	if mail.To == "nobody" {
		return "", ErrBounced
	}
	return MessageID("id-" + mail.To), c.note("Send", mail.To)
}

func (c *callee) Broadcast(_ context.Context, subject string, to ...string) (int, int, error) {
	return len(to), 7, c.note("Broadcast", subject, to)
}

func (c *callee) Flush(context.Context) error               { return c.note("Flush") }
func (c *callee) Remind(_ context.Context, i Invoice) error { return c.note("Remind", i.Number) }
func (c *callee) Count(context.Context) (int, error)        { return 0, nil }

func (c *callee) Post(_ context.Context, e Entry) (int64, error) { return 2 * e.Amount, nil }
func (c *callee) Close(context.Context) error                    { return c.note("Close") }

func (c *callee) Locals(_ context.Context, w, x, y, z string) (string, int, error) {
	return w + x + y + z, 4, nil
}

func (c *callee) adaptLocals(_ context.Context, x a, y durable) (worker, error) {
	return worker{x.N + y.N}, nil
}

func (c *callee) outbox(_ context.Context, x answers) (answers, error) { return answers{-x.N}, nil }
func (c *callee) Outbox(context.Context) (a, error)                    { return a{9}, nil }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorker(t *testing.T) *durablepkg.Worker {
	store := memstore.New(memstore.WithPurgeInterval(0))
	if err := durablepkg.Migrate(t.Context(), store); err != nil {
		t.Fatal(err)
	}
	return must(durablepkg.New(t.Context(), store))
}

// commitAndDrain queues calls in one transaction, and then sends them.
func commitAndDrain(t *testing.T, w *durablepkg.Worker, queue func(ctx context.Context)) {
	t.Helper()
	if err := w.InTx(t.Context(), func(ctx context.Context) error { queue(ctx); return nil }); err != nil {
		t.Fatal(err)
	}
	must(w.RunDue(t.Context()))
}

func TestEveryShapeIsSentAndAnswered(t *testing.T) {
	var (
		remote   callee
		answered diary
		w        = newWorker(t)
	)
	transport := loopback.Serve(t, NewMailerServer, Mailer(&remote))
	mails := must(NewMailerOutbox(w, "mails", transport, MailerAnswers{
		Send: func(_ context.Context, mail Mail, id MessageID, err error) error {
			return answered.note("Send", mail.To, id, errors.Is(err, ErrBounced))
		},
		Flush: func(_ context.Context, err error) error { return answered.note("Flush", err) },
		Broadcast: func(_ context.Context, subject string, to []string, sent, skipped int, err error) error {
			return answered.note("Broadcast", subject, to, sent, skipped, err)
		},
		Remind: func(_ context.Context, i Invoice, err error) error { return answered.note("Remind", i.Number, err) },
	}))
	var key string
	commitAndDrain(t, w, func(ctx context.Context) {
		key = must(mails.Send(ctx, Mail{"ada"}))
		must(mails.Send(ctx, Mail{"nobody"}))
		must(mails.Flush(ctx))
		must(mails.Broadcast(ctx, "news", "bo", "cy"))
		loopback.Returns(t, "12", nil)(mails.Remind(ctx, Invoice{12}))
		remote.want(t)
	})
	remote.want(t, "[Send ada]", "[Flush]", "[Broadcast news [bo cy]]", "[Remind 12]")
	answered.want(t, "[Send ada id-ada false]", "[Send nobody  true]", "[Flush <nil>]", "[Broadcast news [bo cy] 2 7 <nil>]", "[Remind 12 <nil>]")
	loopback.Returns(t, MessageID("id-ada"), nil)(NewMailerClient(transport).LookupSend(t.Context(), key))
	loopback.Returns(t, 0, nil)(w.RunDue(t.Context()))
}

func TestOnlyACommittedCallIsSent(t *testing.T) {
	var remote callee
	w := newWorker(t)
	mails := must(NewMailerOutbox(w, "mails", loopback.Serve(t, NewMailerServer, Mailer(&remote)), MailerAnswers{}))
	if key, err := mails.Send(t.Context(), Mail{"no transaction"}); err == nil {
		t.Errorf("a call was queued under %q without a transaction", key)
	}
	rollBack := errors.New("roll back")
	err := w.InTx(t.Context(), func(ctx context.Context) error {
		must(mails.Send(ctx, Mail{"rolled back"}))
		return rollBack
	})
	loopback.Want(t, errors.Is(err, rollBack), true)
	commitAndDrain(t, w, func(ctx context.Context) { must(mails.Flush(ctx)) })
	remote.want(t, "[Flush]")
}

// The worker keeps a failed call that has no answer function, so an adapter must not stand in for a missing one.
func TestAMissingAnswerFunctionStaysNil(t *testing.T) {
	loopback.Want(t, MailerAnswers{}.adaptBroadcast() == nil, true)
}

func TestAConstructorPassesOnItsOptionsAndErrors(t *testing.T) {
	transport := loopback.Serve(t, NewMailerServer, Mailer(&callee{}))
	if mails, err := NewMailerOutbox(newWorker(t), "mails", transport, MailerAnswers{}, durablepkg.WithRecoverFor(-1)); err == nil || mails != nil {
		t.Errorf("got %v and %v, want only an error", mails, err)
	}
}

func TestTheOutboxOfASpecSendsToALocalServer(t *testing.T) {
	var (
		local    callee
		answered diary
		w        = newWorker(t)
	)
	server := must(NewLedgerServer(&local, memstore.New(memstore.WithPurgeInterval(0)), idem.Unscoped))
	ledger := must(NewLedgerOutbox(w, "ledger", server.IdemServer(), LedgerAnswers{
		Post: func(_ context.Context, e Entry, balance int64, err error) error {
			return answered.note(e, balance, err)
		},
	}))
	commitAndDrain(t, w, func(ctx context.Context) {
		loopback.Returns(t, "e1", nil)(ledger.Post(ctx, Entry{"e1", 21}))
		must(ledger.Close(ctx))
	})
	local.want(t, "[Close]")
	answered.want(t, "[{e1 21} 42 <nil>]")
}

func TestNamesOfTheUserKeepTheirMeaning(t *testing.T) {
	var answered diary
	w := newWorker(t)
	box := must(newCrowdedOutbox(w, "crowded", loopback.Serve(t, newCrowdedServer, crowded(&callee{})), crowdedAnswers{
		Locals: func(_ context.Context, w, x, y, z, joined string, n int, err error) error {
			return answered.note(w, x, y, z, joined, n, err)
		},
		adaptLocals: func(_ context.Context, x a, y durable, sum worker, err error) error {
			return answered.note(x, y, sum, err)
		},
		outbox: func(_ context.Context, x, negated answers, err error) error { return answered.note(x, negated, err) },
		Outbox: func(_ context.Context, x a, err error) error { return answered.note(x, err) },
	}))
	commitAndDrain(t, w, func(ctx context.Context) {
		must(box.Locals(ctx, "w", "x", "y", "z"))
		must(box.adaptLocals(ctx, a{1}, durable{2}))
		must(box.outbox(ctx, answers{5}))
		must(box.Outbox(ctx))
	})
	answered.want(t, "[w x y z wxyz 4 <nil>]", "[{1} {2} {3} <nil>]", "[{5} {-5} <nil>]", "[{9} <nil>]")
}
