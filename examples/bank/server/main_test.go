package main

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheREADMEsCurlLines(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	readme, err := os.ReadFile("../../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, filepath.Join(t.TempDir(), "bank.db")) }()

	examples := regexp.MustCompile(`(?m)^\$ (curl .*)\n(.*)$`).FindAllStringSubmatch(string(readme), -1)
	for _, example := range examples {
		command := strings.Replace(example[1], "localhost:8080", "--noproxy '*' --max-time 60 "+listener.Addr().String(), 1)
		if got, err := exec.Command("sh", "-c", command).Output(); string(got) != example[2] || err != nil {
			t.Errorf("%s\ngot  %s, %v\nwant %s", command, got, err, example[2])
		}
	}
	stop()
	if err := <-served; err != nil || len(examples) == 0 {
		t.Errorf("after %d examples: %v", len(examples), err)
	}
}
