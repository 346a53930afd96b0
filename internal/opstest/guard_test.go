package opstest

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

func TestGuardedPoolBehindTheMiddleware(t *testing.T) {
	t.Parallel()
	f := sqltest.PGX.Open(t, sqltest.Options{})
	f.Admin("CREATE TABLE notes (route text)")
	config := f.Pgx().Pool().Config()
	pgxstore.Guard(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	sqltest.Must(t, err)
	defer pool.Close()
	store, err := pgxstore.New(t.Context(), pool, pgxstore.WithPurgeInterval(0), pgxstore.WithTimeout(sqltest.Patience))
	sqltest.Must(t, err)

	write := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		exec := store.DB(r.Context()).Exec
		if strings.HasSuffix(r.URL.Path, "/pool") {
			exec = pool.Exec
		}
		if _, err := exec(r.Context(), "INSERT INTO notes VALUES ($1)", r.URL.Path); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	for _, test := range []struct {
		mode idem.Mode
		path string
		rows int
	}{{idem.ModeTx, "/tx/pool", 0}, {idem.ModeTx, "/tx/store", 1}, {idem.ModeLease, "/lease/pool", 1}, {idem.ModeLease, "/lease/store", 1}} {
		protect, err := idemhttp.NewMiddleware(store, idem.Unscoped, idem.Dedupe{Mode: test.mode})
		sqltest.Must(t, err)
		for range 2 {
			request, response := httptest.NewRequest(http.MethodPost, test.path, nil), httptest.NewRecorder()
			request.Header.Set(idemhttp.HeaderKey, test.path)
			protect(write).ServeHTTP(response, request)
			if refused := strings.Contains(response.Body.String(), "runs in a transaction"); refused != (test.rows == 0) {
				t.Errorf("%s: got %d %s", test.path, response.Code, response.Body)
			}
		}
		if rows := f.Number("SELECT COUNT(*) FROM notes WHERE route = '" + test.path + "'"); rows != test.rows {
			t.Errorf("%s wrote %d rows; want %d", test.path, rows, test.rows)
		}
	}
}
