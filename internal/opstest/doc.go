// Package opstest tests what operators use on every store, and their page in a browser.
package opstest
