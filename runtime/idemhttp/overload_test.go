package idemhttp_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

func TestAnOutageDoesNotMultiplyRequests(t *testing.T) {
	const callers, calls = 8, 10_000
	handler := idemhttp.NewHandler(newService(t))
	var failuresLeft, requests atomic.Int64
	client := idem.NewClient(idemhttp.NewTransport(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); failuresLeft.Add(-1) >= 0 {
			idemhttp.WriteError(w, idem.ErrUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	}))))

	failuresLeft.Store(10 * calls)
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range calls / callers {
				_, _ = echo.Call(t.Context(), client, note{})
			}
		})
	}
	wg.Wait()
	t.Logf("%d calls made %d requests", calls, requests.Load())
	if got := requests.Load(); got <= calls || got > calls*1.2 {
		t.Fail()
	}

	for _, failures := range []int64{0, 0, 2} {
		failuresLeft.Store(failures)
		if _, err := echo.Call(t.Context(), client, note{}); err != nil {
			t.Errorf("after the recovery, with %d failures: %v", failures, err)
		}
	}
}

// sendRaw sends a request's head and then its pieces, and returns the answer's status.
func sendRaw(address, lengthHeader string, pieces int, piece string) (int, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return 0, err
	}
	go func() {
		_, err := fmt.Fprintf(conn, "POST /N%%C3%%B6tes/Echo HTTP/1.1\r\nHost: test\r\nIdempotency-Key: k\r\n%s\r\n\r\n", lengthHeader)
		for data := []byte(piece); err == nil && pieces > 0; pieces-- {
			_, err = conn.Write(data)
		}
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, nil
}

func TestBadBodiesAreRefusedWhileCallsGoOn(t *testing.T) {
	const each, memoryCap = 4, 256 << 20
	s := newService(t)
	mux := idemhttp.NewHandler(s)
	url, impatient := serve(t, mux), serve(t, idemhttp.NewHandler(s, idemhttp.WithBodyTimeout(200*time.Millisecond)))
	block := strings.Repeat("[", 1<<16)

	var senders sync.WaitGroup
	for _, c := range []struct {
		name, url, length string
		pieces            int
		piece             string
		want              int
	}{
		{"slow", impatient, "Content-Length: 4000000", 1, "{", 400},
		{"declared as 1 GiB", url, "Content-Length: 1073741824", 0, "", 413},
		{"1 GiB in chunks", url, "Transfer-Encoding: chunked", 1 << 14, "10000\r\n" + block + "\r\n", 413},
		{"nested 4 million deep", url, "Content-Length: 4194304", 64, block, 400},
	} {
		for range each {
			senders.Go(func() {
				if status, err := sendRaw(strings.TrimPrefix(c.url, "http://"), c.length, c.pieces, c.piece); status != c.want {
					t.Errorf("%s: got %d, %v", c.name, status, err)
				}
			})
		}
	}
	var done atomic.Bool
	go func() { senders.Wait(); done.Store(true) }()

	runtime.GC()
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	var peak uint64
	var calls int32
	for ; !done.Load(); calls++ {
		if _, err := callEcho(t.Context(), url, "hi"); err != nil {
			t.Error(err)
		}
		metrics.Read(sample)
		peak = max(peak, sample[0].Value.Uint64())
	}
	t.Logf("%d ordinary calls; the heap peaked at %d MiB", calls, peak>>20)
	if calls == 0 || s.runs.Load() != calls || peak > memoryCap {
		t.Fail()
	}
}
