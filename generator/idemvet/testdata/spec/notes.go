package spec

import (
	"context"
	"database/sql"
)

type notes struct{ db *sql.DB }

func (n notes) Add(ctx context.Context, note Note) error {
	_, err := n.db.ExecContext(ctx, "INSERT INTO notes VALUES (?)", note.Text) // want the tx handler of Notes.Add
	return err
}

func (n notes) Mail(ctx context.Context, note Note) error {
	_, err := n.db.ExecContext(ctx, "INSERT INTO mails VALUES (?)", note.Text)
	return err
}
