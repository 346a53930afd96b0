// Package mailer is the service that the shop sends its receipts to. It has a database
// of its own, so no transaction can cover both an order and its receipt.
package mailer

import (
	"context"
	"errors"
)

//go:generate go tool idemgen

// ErrBadAddress means that a mail can never be delivered.
var ErrBadAddress = errors.New("the address is not valid")

// Mailer delivers mail.
//
//idem:service
//idem:outbox
//idem:error ErrBadAddress status=422
type Mailer interface {
	// Send delivers a mail once, however often the call is sent.
	Send(ctx context.Context, mail Mail) (MessageID, error)
}

// A Mail is a message for one person.
type Mail struct {
	To        string `json:"to"`
	Text      string `json:"text"`
	Reference int64  `json:"reference"` // Reference is the sender's own number for it, such as an order's.
}

// A MessageID names a mail that has been delivered.
type MessageID int64
