package testdb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestRestartKeepsCommittedData(t *testing.T) {
	t.Parallel()
	for _, engine := range []*Engine{Postgres, MariaDB} {
		t.Run(engine.String(), func(t *testing.T) {
			t.Parallel()
			server := NewServer(t, engine, Options{Durable: true})
			db, err := server.CreateDatabase(t.Context())
			Check(t, err)
			Check(t, db.exec(t.Context(), "CREATE TABLE kept AS SELECT 7 AS n"))
			for name, stop := range map[string]func(){"Kill": server.Kill, "Shutdown": server.Shutdown} {
				Check(t, db.Open(t).PingContext(t.Context())) // an idle session must not hold the server up
				stop()
				if server.answers(t.Context()) == nil {
					t.Fatalf("the server answers after %s", name)
				}
				Check(t, server.Restart(t.Context()))
				if kept, err := db.holds(t.Context(), "SELECT n = 7 FROM kept"); !kept {
					t.Fatalf("the row is gone after %s: %v", name, err)
				}
			}
		})
	}
}

func TestServerEndsWithItsProcess(t *testing.T) {
	const variable = "IDEMGEN_TESTDB_CHILD"
	if os.Getenv(variable) != "" {
		server := NewServer(t, Redis, Options{})
		fmt.Println(server.Addr(), server.dir)
		time.Sleep(time.Minute)
		return
	}
	_, err := Redis.find()
	Check(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	out, err := child.StdoutPipe()
	Check(t, err)
	Check(t, child.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	Check(t, err)
	addr, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	_, err = os.Stat(dir)
	Check(t, err)

	Check(t, child.Process.Kill())
	_ = child.Wait()
	for deadline := time.Now().Add(time.Minute); err == nil; _, err = os.Stat(dir) {
		if time.Now().After(deadline) {
			t.Fatal("the server's files are still there")
		}
		time.Sleep(pollInterval)
	}
	if _, err := net.Dial("tcp", addr); err == nil {
		t.Fatal("the server still listens")
	}
}

func TestMissingServerSaysHowToInstall(t *testing.T) {
	t.Setenv("IDEMGEN_MYSQL_HOME", "")
	_, err := Start(t.Context(), MySQL, Options{})
	if !errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), "mysql-server") {
		t.Fatalf("got %v", err)
	}
}

func TestProxy(t *testing.T) {
	db, proxy := New(t, Redis).Proxied(t)
	var conn net.Conn
	dial := func() {
		var err error
		conn, err = net.Dial("tcp", db.Addr)
		Check(t, err)
	}
	read := func(patience time.Duration) (string, error) {
		Check(t, conn.SetDeadline(time.Now().Add(patience)))
		return bufio.NewReader(conn).ReadString('\n')
	}
	increment := func(patience time.Duration) (string, error) {
		_, _ = io.WriteString(conn, "INCR "+db.Name+"\r\n")
		return read(patience)
	}

	dial()
	lost := proxy.LoseReply("incr")
	if reply, err := increment(time.Minute); err == nil {
		t.Fatalf("the reply %q was not lost", reply)
	}
	<-lost
	dial()
	if reply, err := increment(time.Minute); reply != ":2\r\n" || proxy.RoundTrips() != 1 {
		t.Fatalf("got %q, %v in %d round trips; want 2 in 1", reply, err, proxy.RoundTrips())
	}

	proxy.Silence()
	if _, err := increment(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("in silence, got %v", err)
	}
	proxy.Resume()
	if reply, err := read(time.Minute); reply != ":3\r\n" {
		t.Fatalf("after silence, got %q, %v", reply, err)
	}

	proxy.Cut()
	if _, err := read(time.Minute); !errors.Is(err, io.EOF) {
		t.Fatalf("after a cut, got %v", err)
	}
}

func TestNamedServerIsUsedAndLeftClean(t *testing.T) {
	for _, engine := range []*Engine{Postgres, MariaDB, Redis} {
		t.Run(engine.String(), func(t *testing.T) {
			admin, err := engine.shared()
			Check(t, err)
			t.Setenv(engine.dsnVariable, admin.DSN)
			var db Database
			exists := func() bool { return db.ping(context.Background()) == nil }
			if engine == Redis {
				exists = func() bool {
					return db.withRedis(func(c *redis.Client) error { return c.Get(context.Background(), db.Name+":key").Err() }) == nil
				}
			}
			t.Run("test", func(t *testing.T) {
				db = New(t, &Engine{driver: engine.driver, dsnVariable: engine.dsnVariable})
				if engine == Redis {
					Check(t, db.withRedis(func(c *redis.Client) error { return c.Set(t.Context(), db.Name+":key", 1, 0).Err() }))
				}
				if db.Addr != admin.Addr || !exists() {
					t.Errorf("got no database at %s", admin.Addr)
				}
			})
			if exists() {
				t.Errorf("%s was left behind", db.Name)
			}
		})
	}
}
