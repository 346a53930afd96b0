package records_test

import (
	"testing"

	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

func TestIsPlain(t *testing.T) {
	for query, want := range map[string]bool{
		"SELECT 1": true, "\n\tupdate\nt SET a = 1;\n": true, "-- name: Pay :exec\nINSERT INTO t VALUES (1)\n": true,
		"COMMIT": false, "SELECT 1; COMMIT": false, "-- SELECT 1\nCOMMIT": false, "CALL pay()": false,
		"select_and_commit": false, "": false, "--": false,
	} {
		if got := records.IsPlain(query); got != want {
			t.Errorf("IsPlain(%q) = %t", query, got)
		}
	}
}
