package idemvet

import "testing"

func TestWritingVerb(t *testing.T) {
	for sql, want := range map[string]string{
		"":                            "",
		"  select 1":                  "",
		"(SELECT 1) UNION (SELECT 2)": "",
		"SELECT replace(name, 'a', 'b') FROM t FOR UPDATE":                                             "",
		"WITH t AS (SELECT 1 FOR NO KEY UPDATE) SELECT 'delete', \"update\", `insert`, updated FROM t": "",
		"-- INSERT\n/* DELETE\n*/ SELECT 1":                                                            "",
		"SELECT ';' -- ; DROP":                                                                         "",
		"SET LOCAL lock_timeout = 1":                                                                   "",
		"%s INTO t":                                                                                    "",
		"\ufeff\r\n\tinsert into t values (1)":                                                         "INSERT",
		"-- name: Add :one\nINSERT INTO t":                                                             "INSERT",
		"/* tag */ Update t SET n = 1":                                                                 "UPDATE",
		"WITH t AS (SELECT 1) DELETE FROM u":                                                           "DELETE",
		"SELECT 1; TRUNCATE t":                                                                         "TRUNCATE",
	} {
		if got := writingVerb(sql); got != want {
			t.Errorf("%q: got %q, want %q", sql, got, want)
		}
	}
}

func TestNamesRead(t *testing.T) {
	for name, want := range map[string]bool{
		"Get": true, "Client.GetUser": true, "listOrders": true, "/bank.Bank/BatchGetAccounts": true, "CheckBalance": true, "ListOrganizations": true,
		"Checkout": false, "CheckOut": false, "Listen": false, "GetOrCreate": false, "CheckAndCharge": false, "Getter.Charge": false, "Charge": false,
	} {
		if got := namesRead(name); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
