// Package consumer makes transfers from a NATS JetStream stream, each once
// however often it is delivered.
package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
)

// HeaderReason says why a message is a dead letter.
const HeaderReason = "Dead-Letter-Reason"

// maxAge is safely below the ttl of Bank.Transfer, after which a key is new again.
const maxAge = 23 * time.Hour

// A Consumer handles messages that hold a [bank.TransferRequest] as JSON.
type Consumer struct {
	Bank        *bank.BankServer
	JetStream   jetstream.JetStream
	DeadLetters string // a subject that some stream keeps
	RetryDelay  time.Duration
}

// Handle acknowledges a message, has it redelivered, or makes it a dead letter.
// After an error the server delivers it again, which is harmless.
func (c *Consumer) Handle(ctx context.Context, msg jetstream.Msg) error {
	switch err := c.transfer(ctx, msg); {
	case err == nil:
		return msg.Ack()
	case idem.Retryable(err):
		return msg.NakWithDelay(c.RetryDelay)
	default:
		return c.deadLetter(ctx, msg, err)
	}
}

func (c *Consumer) transfer(ctx context.Context, msg jetstream.Msg) error {
	var req bank.TransferRequest
	meta, err := msg.Metadata()
	if err = errors.Join(err, json.Unmarshal(msg.Data(), &req)); err != nil {
		return err
	}
	if meta.NumDelivered > 1 && time.Since(meta.Timestamp) > maxAge {
		return errors.New("too old: the record of an earlier delivery may have been purged")
	}
	key := msg.Headers().Get(jetstream.MsgIDHeader)
	if key == "" {
		// The time tells this stream from an earlier one of the same name.
		key = fmt.Sprintf("%s-%d-%d", meta.Stream, meta.Sequence.Stream, meta.Timestamp.UnixNano())
	}
	_, err = c.Bank.Transfer(idem.ContextWithKey(ctx, key), req)
	return err
}

func (c *Consumer) deadLetter(ctx context.Context, msg jetstream.Msg, reason error) error {
	letter := nats.NewMsg(c.DeadLetters)
	letter.Data = msg.Data()
	letter.Header.Set(HeaderReason, fmt.Sprintf("%.400q", reason.Error()))
	if _, err := c.JetStream.PublishMsg(ctx, letter); err != nil {
		return err
	}
	return msg.Term()
}
