// Package opstest tests what operators use on every store.
package opstest
