// Package migrations tests that goose and golang-migrate can apply idemgen's SQL files,
// and that the manual's grants are enough to use the tables.
package migrations
