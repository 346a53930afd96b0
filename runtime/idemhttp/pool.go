package idemhttp

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// sharedPool holds the connections of every transport that has no client of its own.
var sharedPool = sync.OnceValue(func() *http.Transport { return newPool(10 * time.Second) })

// newPool returns a pool that gives up on a peer that is silent for the given time.
func newPool(patience time.Duration) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,

		// With net/http's two per host, concurrent callers would dial for most calls.
		MaxIdleConnsPerHost: 128, IdleConnTimeout: 90 * time.Second,

		// A dial goes on after the request that started it has timed out.
		DialContext: (&net.Dialer{Timeout: patience}).DialContext, TLSHandshakeTimeout: patience,

		// An HTTP/2 connection outlives a request that times out, even if it is dead.
		HTTP2: &http.HTTP2Config{SendPingTimeout: patience / 4, PingTimeout: patience / 2},
	}
}
