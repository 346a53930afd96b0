package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/examples/checkout/provider"
)

// The mailer is down here, so the receipt stays in the outbox, and the server must stop all the same.
func TestTheCurlLinesOfTheComment(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	source, err := os.ReadFile("main.go")
	if err != nil {
		t.Fatal(err)
	}
	commands := regexp.MustCompile(`(?m)curl .*$`).FindAllString(string(source), -1)
	wants := []string{`"status":"confirmed"`, `"code":"declined"`, `"status":"refunded"`}
	if len(commands) != len(wants) {
		t.Fatalf("the comment has the commands %q", commands)
	}

	routes := http.NewServeMux()
	routes.Handle("/", new(provider.Fake))
	routes.HandleFunc("/Mailer/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	partners := httptest.NewServer(routes)
	defer partners.Close()
	listener := listen(t)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, filepath.Join(t.TempDir(), "shop.db"), partners.URL) }()

	for i, command := range commands {
		command = strings.Replace(command, "localhost:8080", "--noproxy '*' --max-time 60 "+listener.Addr().String(), 1)
		if got, err := exec.Command("sh", "-c", command).Output(); !strings.Contains(string(got), wants[i]) {
			t.Errorf("%s\ngot  %s, %v\nwant %s", command, got, err, wants[i])
		}
	}
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}
