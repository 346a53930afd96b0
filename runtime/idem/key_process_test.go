package idem_test

import (
	"bytes"
	"errors"
	"hash/maphash"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestFiftyProcessesMakeNoDuplicateKey(t *testing.T) {
	const processes, keysEach = 50, 100_000
	// Built apart from the test binary, since the race detector would make this take a minute.
	program := filepath.Join(t.TempDir(), "printkeys")
	if out, err := exec.Command("go", "build", "-o", program, "./testdata/printkeys").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	gate, open, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	commands, outputs := make([]*exec.Cmd, processes), make([]bytes.Buffer, processes)
	for i := range commands {
		commands[i] = exec.CommandContext(t.Context(), program)
		commands[i].Stdin, commands[i].Stdout = gate, &outputs[i]
		if err := commands[i].Start(); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(open.Close(), gate.Close()); err != nil {
		t.Fatal(err)
	}

	// Equal keys have equal hashes; unequal ones collide in under one run in a million.
	hashes, seed := make([]uint64, 0, processes*keysEach), maphash.MakeSeed()
	for i, command := range commands {
		if err := command.Wait(); err != nil {
			t.Fatal(err)
		}
		for key := range bytes.Lines(outputs[i].Bytes()) {
			hashes = append(hashes, maphash.Bytes(seed, key))
		}
	}
	slices.Sort(hashes)
	if distinct := len(slices.Compact(hashes)); distinct != processes*keysEach {
		t.Errorf("%d distinct keys, want %d", distinct, processes*keysEach)
	}
}
