//go:build cluster

package clustertest

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/retry"
)

const applicationVariable = "IDEMGEN_CLUSTERTEST_APPLICATION"

// A method takes an account, and returns a receipt that differs for each run.
type method = idem.Method[int, string]

var (
	deposit = &method{Service: "Bank", Name: "Deposit"}
	notify  = &method{Service: "Bank", Name: "Notify", Dedupe: idem.Dedupe{Mode: idem.ModeLease, Lease: 15 * time.Second}}
)

type applicationConfig struct {
	Target  target
	Journal string // a file with a line for each run of a handler, which nothing rolls back
}

// TestMain lets the test binary serve as the application.
func TestMain(m *testing.M) {
	config := os.Getenv(applicationVariable)
	if config == "" {
		os.Exit(m.Run())
	}
	if err := runApplication(config); err != nil {
		log.Fatal(err)
	}
}

// runApplication prints its URL, and serves until its input closes.
func runApplication(encoded string) error {
	var config applicationConfig
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	b, err := config.Target.open(context.Background())
	if err != nil {
		return err
	}
	journal, err := os.OpenFile(config.Journal, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	issueReceipt := func(ctx context.Context, _ int) (string, error) {
		receipt := rand.Text()
		_, err := fmt.Fprintln(journal, idem.HandlerKey(ctx), receipt)
		return receipt, err
	}
	handlers := []idem.Handler{notify.Handler(issueReceipt)}
	if b.exec != nil {
		handlers = append(handlers, deposit.Handler(func(ctx context.Context, account int) (string, error) {
			receipt, err := issueReceipt(ctx, account)
			if err != nil {
				return "", err
			}
			if err := b.exec(ctx, fmt.Sprint("UPDATE accounts SET balance = balance + 1 WHERE id = ", account)); err != nil {
				return "", err
			}
			return receipt, b.exec(ctx, ledgerEntry(idem.HandlerKey(ctx), receipt))
		}))
	}
	server, err := idem.NewServer(b.store, idem.Unscoped, handlers)
	if err != nil {
		return err
	}
	fmt.Println(httptest.NewServer(idemhttp.NewHandler(server)).URL)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// startApplication returns a function that waits until the process serves.
func startApplication(t *testing.T, config applicationConfig) (connect func() *idem.Client) {
	encoded, err := json.Marshal(config)
	testdb.Check(t, err)
	logPath := filepath.Join(t.TempDir(), "log")
	logFile, err := os.Create(logPath)
	testdb.Check(t, err)

	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), applicationVariable+"="+string(encoded)), logFile
	input, err := cmd.StdinPipe()
	testdb.Check(t, err)
	output, err := cmd.StdoutPipe()
	testdb.Check(t, err)
	testdb.Check(t, cmd.Start())
	t.Cleanup(func() {
		_, _, _ = input.Close(), cmd.Wait(), logFile.Close()
		if logged, _ := os.ReadFile(logPath); t.Failed() {
			t.Logf("the application on %s logged:\n%.3000s", config.Target.DSN, logged)
		}
	})
	return func() *idem.Client {
		url, err := bufio.NewReader(output).ReadString('\n')
		testdb.Check(t, err)
		// With one attempt, the test sees each failure, and decides where to retry.
		return idem.NewClient(idemhttp.NewTransport(strings.TrimSpace(url)),
			idem.WithRetry(retry.Policy{Attempts: 1, AttemptTimeout: patience, Backoff: 5 * time.Millisecond, MaxBackoff: 100 * time.Millisecond, Deadline: 2 * patience}))
	}
}
