// Package migrations tests that goose and golang-migrate can apply idemgen's SQL files.
package migrations
