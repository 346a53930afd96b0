package idemhttp

import (
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

func TestADialThatGetsNoAnswerEnds(t *testing.T) {
	// Linux ignores a dial to a listener whose queue is full, and this one holds one connection.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	socket, err := listener.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var listenErr error
	err = socket.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), 0) })
	queued, dialErr := net.Dial("tcp", listener.Addr().String())
	if err := errors.Join(err, listenErr, dialErr); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = queued.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	transport := NewTransport("http://"+listener.Addr().String(), WithClient(&http.Client{Transport: newPool(50 * time.Millisecond)}))
	_, err = transport.RoundTrip(ctx, idem.Request{Service: "S", Method: "M"})
	if dial, ok := errors.AsType[*net.OpError](err); !ok || dial.Op != "dial" || !dial.Timeout() || !errors.Is(err, idem.ErrNotSent) {
		t.Errorf("got %v", err)
	}
}
