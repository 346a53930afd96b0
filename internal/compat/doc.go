// Package compat holds what the first version of idemgen wrote, and tests that
// every later version must pass without changing it: a SQLite file, records of
// PostgreSQL, MariaDB and Redis, fingerprints, step keys and a generated file.
//
// A failure here means that users' stored records or checked-in code would stop
// working. Mend the change, never the fixture. For a new format, add a folder
// beside testdata/v1:
//
//	go test -C internal ./compat -run TestWrite -write testdata/v2
package compat
