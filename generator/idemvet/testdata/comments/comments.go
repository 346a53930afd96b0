// Package comments declares its own service, so that the generator reads the comments too.
package comments

import (
	"context"
	"database/sql"
)

//idem:service
type Visits interface {
	Count(ctx context.Context) error
}

type visits struct{ db *sql.DB }

func (v visits) Count(ctx context.Context) error {
	v.db.Exec("DELETE FROM a") //idemvet:ignore The table is a cache.
	v.db.Exec("DELETE FROM b") // want through a pool

	//idemvet:ignore The table is a cache, and the reason
	// goes on for another line: mode=tx makes no difference.
	v.db.Exec("DELETE FROM c")
	v.db.Exec("DELETE FROM d") // want through a pool

	// idemvet:ignore An editor has added a space.
	v.db.
		Exec("DELETE FROM e")
	v.db.Exec(
		"DELETE FROM f",
	) //idemvet:ignore It ends on this line.

	v.clear() //idemvet:ignore Only this call of it is silenced.
	v.clearAgain()

	/* want gives no reason */ //idemvet:ignore
	v.db.Exec("DELETE FROM g") // want through a pool

	//idemvet:ignore It covers a line, and not the block that opens there.
	if _, err := v.db.Exec("DELETE FROM h"); err != nil {
		v.db.Exec("DELETE FROM i") // want through a pool
	}
	return nil
}

func (v visits) clear() {
	v.db.Exec("DELETE FROM j") // want (visits.Count → visits.clearAgain → visits.clear)
}

func (v visits) clearAgain() { v.clear() }

//idemvet:ignore It implements the service, but is never served.
type importer struct{ db *sql.DB }

func (i importer) Count(ctx context.Context) error {
	_, err := i.db.Exec("DELETE FROM k")
	return err
}
