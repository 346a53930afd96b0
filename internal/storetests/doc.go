// Package storetests tests the stores against real databases. The tests of all
// stores are in this one package so that they share one server of each kind.
package storetests
