package bank_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

// The test binary reruns itself as a server, which dies where it is told to.
const (
	databaseVariable = "BANK_TEST_DATABASE"
	deathVariable    = "BANK_TEST_DEATH"

	beforeCommit = "before commit"
	afterCommit  = "after commit"
	beforeReply  = "the first reply is lost"
)

func TestMain(m *testing.M) {
	if path := os.Getenv(databaseVariable); path != "" {
		if err := serve(path, os.Getenv(deathVariable)); err != nil {
			log.Fatal(err)
		}
		return
	}
	os.Exit(m.Run())
}

type dyingLedger struct{ *bank.Ledger }

func (l dyingLedger) Transfer(ctx context.Context, req bank.TransferRequest) (bank.Receipt, error) {
	receipt, err := l.Ledger.Transfer(ctx, req)
	if err == nil {
		die()
	}
	return receipt, err
}

func die() {
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Kill()
	select {}
}

func serve(path, death string) error {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	ledger, err := bank.NewLedger(ctx, store, map[string]int64{"alice": 1000, "bob": 0})
	if err != nil {
		return err
	}
	var impl bank.Bank = ledger
	if death == beforeCommit {
		impl = dyingLedger{ledger}
	}
	service, err := bank.NewBankServer(impl, store, idem.Unscoped)
	if err != nil {
		return err
	}
	handler := idemhttp.NewHandler(service)
	replyToLose := make(chan bool, 1)
	replyToLose <- death == afterCommit || death == beforeReply
	close(replyToLose)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !<-replyToLose {
			handler.ServeHTTP(w, r)
			return
		}
		handler.ServeHTTP(httptest.NewRecorder(), r)
		if death == afterCommit {
			die()
		}
		panic(http.ErrAbortHandler)
	}))
	fmt.Println(server.URL)
	_, err = io.ReadAll(os.Stdin) // until the test ends, however it does
	return err
}

func newDatabase(t *testing.T) string { return filepath.Join(t.TempDir(), "bank.db") }

func startServer(t *testing.T, database, death string) (*bank.BankClient, *exec.Cmd) {
	t.Helper()
	server := exec.CommandContext(t.Context(), os.Args[0])
	server.Env = append(os.Environ(), databaseVariable+"="+database, deathVariable+"="+death)
	server.Stderr = os.Stderr
	stdout, err := server.StdoutPipe()
	if err == nil {
		_, err = server.StdinPipe()
	}
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	var url string
	if _, err := fmt.Fscanln(stdout, &url); err != nil {
		t.Fatal(err)
	}
	return bank.NewBankClient(idemhttp.NewTransport(url)), server
}
