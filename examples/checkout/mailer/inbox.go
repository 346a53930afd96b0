package mailer

import (
	"context"
	netmail "net/mail"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const schema = `
CREATE TABLE IF NOT EXISTS messages (
	id INTEGER PRIMARY KEY, recipient TEXT NOT NULL, text TEXT NOT NULL, reference INTEGER NOT NULL
) STRICT`

// An Inbox implements [Mailer] by keeping each mail in a SQLite table. Nothing in that
// table stops a mail from arriving twice; the server from [NewMailerServer] does.
type Inbox struct {
	store *sqlstore.Store
}

// NewInbox creates the table if it doesn't exist yet.
func NewInbox(ctx context.Context, store *sqlstore.Store) (*Inbox, error) {
	if _, err := store.DB(ctx).ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	return &Inbox{store}, nil
}

// Send implements [Mailer].
func (i *Inbox) Send(ctx context.Context, mail Mail) (id MessageID, err error) {
	if _, err := netmail.ParseAddress(mail.To); err != nil {
		return 0, ErrBadAddress
	}
	err = i.store.DB(ctx).QueryRowContext(ctx,
		`INSERT INTO messages (recipient, text, reference) VALUES (?, ?, ?) RETURNING id`, mail.To, mail.Text, mail.Reference).Scan(&id)
	return id, err
}

// Delivered returns every mail, the oldest first.
func (i *Inbox) Delivered(ctx context.Context) ([]Mail, error) {
	rows, err := i.store.DB(ctx).QueryContext(ctx, `SELECT recipient, text, reference FROM messages ORDER BY id`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var mails []Mail
	for rows.Next() {
		var mail Mail
		if err := rows.Scan(&mail.To, &mail.Text, &mail.Reference); err != nil {
			return nil, err
		}
		mails = append(mails, mail)
	}
	return mails, rows.Err()
}
