package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/examples/integrations/consumer"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A flakyLedger fails once, after writing, for a transfer whose memo is "flaky".
type flakyLedger struct {
	*bank.Ledger
	failed bool
}

func (l *flakyLedger) Transfer(ctx context.Context, req bank.TransferRequest) (bank.Receipt, error) {
	receipt, err := l.Ledger.Transfer(ctx, req)
	if req.Memo == "flaky" && !l.failed {
		l.failed = true
		return receipt, errors.New("an outage")
	}
	return receipt, err
}

// lostAck leaves a message as a crash before the acknowledgement does, without the wait.
type lostAck struct{ jetstream.Msg }

func (m lostAck) Ack() error { return m.Nak() }

// dayLate is a message that is delivered again a day after it was published.
type dayLate struct{ jetstream.Msg }

func (m dayLate) Metadata() (*jetstream.MsgMetadata, error) {
	meta := must(m.Msg.Metadata())
	meta.NumDelivered++
	meta.Timestamp = meta.Timestamp.Add(-24 * time.Hour)
	return meta, nil
}

func startJetStream(t *testing.T) jetstream.JetStream {
	broker := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}))
	broker.Start()
	t.Cleanup(broker.WaitForShutdown)
	t.Cleanup(broker.Shutdown)
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	conn := must(nats.Connect(broker.ClientURL(), nats.Timeout(time.Minute)))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute)))
}

func TestConsumer(t *testing.T) {
	ctx, js := t.Context(), startJetStream(t)
	subscribe := func(name string) jetstream.Consumer {
		stream := must(js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Duplicates: 100 * time.Millisecond}))
		return must(stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "worker", AckWait: time.Hour}))
	}
	transfers, dead := subscribe("transfers"), subscribe("dead")

	store := must(sqlitestore.Open(ctx, filepath.Join(t.TempDir(), "bank.db")))
	defer func() { _ = store.Close() }()
	ledger := must(bank.NewLedger(ctx, store, map[string]int64{"alice": 1000, "bob": 0}))
	service := must(bank.NewBankServer(&flakyLedger{Ledger: ledger}, store, idem.Unscoped, idem.WithLogger(slog.New(slog.DiscardHandler))))
	c := consumer.Consumer{Bank: service, JetStream: js, DeadLetters: "dead", RetryDelay: time.Millisecond}

	pay := func(cents int, memo string) string {
		return fmt.Sprintf(`{"from": "alice", "to": "bob", "amount": %d, "memo": %q}`, cents, memo)
	}
	loseAck := func(msg jetstream.Msg) jetstream.Msg { return lostAck{msg} }
	delay := func(msg jetstream.Msg) jetstream.Msg { return dayLate{msg} }
	for _, step := range []struct {
		name, id, body string
		fault          func(jetstream.Msg) jetstream.Msg // on the first delivery
		deliveries     int
		bobHas         int64
		deadLetter     string
	}{
		{"a redelivery has one effect", "a", pay(1, ""), loseAck, 2, 1, ""},
		{"so has one without an ID", "", pay(10, ""), loseAck, 2, 11, ""},
		{"and a copy that JetStream has forgotten", "a", pay(1, ""), nil, 1, 11, ""},
		{"an outage is redelivered", "b", pay(100, "flaky"), nil, 2, 111, ""},
		{"a final failure", "c", pay(5000, ""), nil, 1, 111, "insufficient_funds"},
		{"a reused ID", "a", pay(2, ""), nil, 1, 111, "key_reused"},
		{"a malformed message", "d", "nonsense", nil, 1, 111, "invalid character"},
		{"a redelivery that may have outlived its record", "e", pay(1, ""), delay, 1, 111, "too old"},
	} {
		for must(js.Publish(ctx, "transfers", []byte(step.body), jetstream.WithMsgID(step.id))).Duplicate {
			time.Sleep(50 * time.Millisecond)
		}
		for delivery := range step.deliveries {
			msg := must(transfers.Next())
			if step.fault != nil && delivery == 0 {
				msg = step.fault(msg)
			}
			if err := c.Handle(ctx, msg); err != nil {
				t.Fatalf("%s: %v", step.name, err)
			}
		}
		if got := must(ledger.Balance(ctx, "bob")); got != step.bobHas {
			t.Errorf("%s: Bob has %d, want %d", step.name, got, step.bobHas)
		}
		if step.deadLetter != "" {
			letter := must(dead.Next())
			if reason := letter.Headers().Get(consumer.HeaderReason); !strings.Contains(reason, step.deadLetter) || string(letter.Data()) != step.body {
				t.Errorf("%s: the dead letter is %s, for %s", step.name, letter.Data(), reason)
			}
		}
	}
	for deadline := time.Now().Add(time.Minute); must(transfers.Info(ctx)).NumAckPending > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a message was neither acknowledged nor terminated")
		}
	}
}
