package compat

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/compat/testdata/v1/shop"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

var folder = flag.String("write", "", "a new folder, in which to write this version's fixtures")

// TestWrite shows that the calls which made the fixtures still make records that pass.
// With -write, it keeps them.
func TestWrite(t *testing.T) {
	t.Parallel()
	if *folder == "" {
		store := openSQLite(t, filepath.Join(t.TempDir(), "new.db"))
		makeRecords(t, store)
		checkRecords(t, store)
		return
	}
	must(t, os.Mkdir(*folder, 0o755))
	save := func(name, content string) {
		must(t, os.WriteFile(filepath.Join(*folder, name), []byte(content), 0o644))
	}
	save("derived.txt", derivedValues(t))
	makeRecords(t, openSQLite(t, filepath.Join(*folder, "records.sqlite")))

	save("postgres.sql", dump(t, testdb.Postgres, sqlstore.Postgres, "postgres", `SELECT format(
		'INSERT INTO idem_records VALUES (%s, %L, %L, %L, %L, %L, %L, %L, %L, %L)',
		token, created, expires, lease_ends, call_key::text, scope::text, service::text, method::text, fingerprint::text, reply::text)
		FROM idem_records ORDER BY call_key, method`))
	save("mariadb.sql", dump(t, testdb.MariaDB, sqlstore.MySQL, "mysql", `SELECT CONCAT('INSERT INTO idem_records VALUES (', CONCAT_WS(', ',
		CONCAT('x''', HEX(call_key), ''''), CONCAT('x''', HEX(scope), ''''), QUOTE(service), QUOTE(method), token, revision,
		QUOTE(created), QUOTE(expires), QUOTE(lease_ends), CONCAT('x''', HEX(fingerprint), ''''), IFNULL(CONCAT('x''', HEX(reply), ''''), 'NULL')), ')')
		FROM idem_records ORDER BY call_key, method`))

	client, text := openRedis(t), ""
	makeRecords(t, redisstore.New(client))
	for _, key := range slices.Sorted(slices.Values(client.Keys(t.Context(), "*").Val())) {
		text += fmt.Sprintf("%+q %+q\n", key, client.Get(t.Context(), key).Val())
	}
	save("redis.txt", text)
}

// dump returns the schema, and the statements that query makes of the records.
func dump(t *testing.T, engine *testdb.Engine, dialect sqlstore.Dialect, migrations, query string) (text string) {
	store := openSQL(t, testdb.New(t, engine), dialect)
	makeRecords(t, store)
	files, err := filepath.Glob(filepath.Join("../../runtime/store/internal/records/migrations", migrations, "*.up.sql"))
	must(t, err)
	for _, file := range files {
		schema, err := os.ReadFile(file)
		must(t, err)
		text += string(schema) + "\n"
	}
	rows, err := store.Pool().QueryContext(t.Context(), query)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var statement string
		must(t, rows.Scan(&statement))
		text += statement + ";\n"
	}
	must(t, rows.Err())
	return text
}

// firstShop gives the answers that are on record.
type firstShop struct{ laterShop }

func (firstShop) Order(_ context.Context, req shop.Order) (shop.Receipt, error) {
	return shop.Receipt{Number: 1<<53 + 1, Note: req.Item + " <é>"}, map[string]error{
		"sold out": shop.ErrSoldOut, "too many": &shop.LimitError{Limit: 3}, "closed": idem.Fail("closed", "come back on Monday"),
	}[req.Item]
}

func (s firstShop) Ship(ctx context.Context, req shop.Order) (shop.Receipt, error) {
	return s.Order(ctx, req)
}

func (firstShop) Refund(_ context.Context, _ int64, reason string) (int, string, error) {
	return 250, reason, nil
}

type brokenShop struct{ laterShop }

func (brokenShop) Ship(context.Context, shop.Order) (shop.Receipt, error) {
	return shop.Receipt{}, errors.New("broken")
}

// makeRecords leaves it to checkRecords to find a call that went wrong.
func makeRecords(t *testing.T, store idem.Store) {
	ctx, client, broken := t.Context(), connect(t, firstShop{}, store), connect(t, brokenShop{}, store)
	send := func(call orderFunc, c storedCall) { _, _ = call(idem.ContextWithKey(ctx, c.key), c.order()) }

	_, _ = client.ResolveOrder(ctx, "aborted")
	_, _ = client.ResolveShip(ctx, "aborted", idem.Since(time.Now()))
	for name, call := range methodsOn(store, client) {
		for _, c := range storedCalls {
			send(call, c)
		}
		// No call can make these two: the key's day has passed, and no handler runs for a century.
		plain, err := store.Get(ctx, recordID(name, "plain"))
		must(t, err)
		for _, write := range []idem.Write{
			{ID: recordID(name, datedKey), State: idem.StateAnswered, Reply: plain.Reply},
			{ID: recordID(name, "running"), State: idem.StateRunning, Lease: 876000 * time.Hour},
		} {
			write.Token, write.Fingerprint, write.Keep = plain.Token, plain.Fingerprint, idem.Forever
			_, err = store.Insert(ctx, idem.Claim{Write: write})
			must(t, err)
		}
	}
	_, err := idemops.EraseKey(ctx, store, "erased")
	must(t, err)

	for _, c := range storedLeases {
		send(broken.Ship, c)
	}
	send(client.Ship, storedLeases[0])
	_, _ = client.ResolveShip(ctx, "sealed")
	_, _, _ = client.Refund(ctx, -42, "broken")
}
