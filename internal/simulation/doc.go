// Package simulation runs the real client and server in virtual time, under
// seeded faults, and judges each history against the promises in
// docs/guarantees.md. It is all test code:
//
//	go test -C internal ./simulation                                       a few thousand histories
//	go test -C internal ./simulation -run Promises -v -histories 1000000
//	go test -C internal ./simulation -run Promises -v -seed 17 -histories 1   one, printed
package simulation
