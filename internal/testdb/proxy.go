package testdb

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Proxy relays TCP connections to a server, and fails as a network does.
type Proxy struct {
	listener   net.Listener
	target     string
	roundTrips atomic.Int64
	delay      atomic.Int64

	mu      sync.Mutex
	resumed *sync.Cond
	silent  bool
	links   map[*link]struct{}
	trap    *trap
}

// A link is one relayed connection. The proxy's mutex guards its state.
type link struct {
	client, server net.Conn
	asked          bool   // the client spoke last
	tail           []byte // of the request so far, for a match that spans reads
	sprung         *trap
}

type trap struct {
	match []byte
	lost  chan struct{}
}

// StartProxy listens on a free loopback port and relays to target.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.resumed = sync.NewCond(&p.mu)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Addr returns the host and port that the proxy listens on.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// RoundTrips returns how often, so far, a server has spoken after its client.
func (p *Proxy) RoundTrips() int { return int(p.roundTrips.Load()) }

// Delay holds each request back for d, as a network between two hosts would.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Cut closes every open connection at both ends. New ones are still accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// Silence holds back all bytes and all closes, in both directions, until Resume.
func (p *Proxy) Silence() { p.setSilent(true) }

// Resume delivers what Silence held back. Call Cut first to lose it.
func (p *Proxy) Resume() { p.setSilent(false) }

// LoseReply delivers the next request that contains match, in either case, and
// cuts its connection when the server replies. The channel is closed then.
func (p *Proxy) LoseReply(match string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = &trap{match: lowerASCII([]byte(match)), lost: make(chan struct{})}
	return p.trap.lost
}

// Close stops listening and cuts every connection.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
	p.Resume()
}

func (p *Proxy) setSilent(silent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = silent
	p.resumed.Broadcast()
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.mu.Unlock()

	go p.relay(l, client, server)
	p.relay(l, server, client)

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *Proxy) relay(l *link, from, to net.Conn) {
	defer l.close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !p.admit(l, from, buffer[:n]) || err != nil {
			return
		}
		if from == l.client {
			time.Sleep(time.Duration(p.delay.Load()))
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// admit waits out a silence, and reports whether the bytes go on.
func (p *Proxy) admit(l *link, from net.Conn, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.silent {
		p.resumed.Wait()
	}
	switch {
	case len(data) == 0:
	case from == l.client:
		l.asked = true
		if p.trap != nil && l.sees(p.trap.match, data) {
			l.sprung, p.trap = p.trap, nil
		}
	case l.sprung != nil:
		close(l.sprung.lost)
		return false
	case l.asked:
		l.asked, l.tail = false, nil
		p.roundTrips.Add(1)
	}
	return true
}

func (l *link) sees(match, data []byte) bool {
	request := lowerASCII(append(l.tail, data...))
	l.tail = request[max(0, len(request)-len(match)):]
	return bytes.Contains(request, match)
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// lowerASCII works in place. bytes.ToLower would rewrite bytes that are not UTF-8.
func lowerASCII(data []byte) []byte {
	for i, b := range data {
		if 'A' <= b && b <= 'Z' {
			data[i] = b + 'a' - 'A'
		}
	}
	return data
}
