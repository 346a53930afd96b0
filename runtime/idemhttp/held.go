package idemhttp

import (
	"bufio"
	"fmt"
	"iter"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/httpreply"
)

// A heldResponse is the [http.ResponseWriter] of a handler behind the middleware. It sends
// nothing, and encodes the response as it is written. It does not implement [http.Flusher],
// because that Flush can't return an error, and a handler would believe that it was streaming.
type heldResponse struct {
	outer  http.ResponseWriter
	header http.Header // It is the outer writer's own map. The method restore undoes the handler's changes to it.
	before http.Header // It is a copy of what outer middleware had set.
	limit  int

	status    int
	encoded   []byte
	bodyStart int         // It is where the body begins in encoded.
	length    string      // It is the Content-Length that the handler gave, if any.
	firstOnly http.Header // It has the headers and trailers that a replay must not have.
	err       error       // It says why the response can't be used.
	refusal   error       // It is set once the handler has tried to flush or hijack.

	smallBuffer [256]byte // It saves an allocation when the response is small.
}

var errHeld = fmt.Errorf("idemhttp: the middleware holds a response back until it is recorded, "+
	"so a route that flushes or hijacks must not be behind it: %w", http.ErrNotSupported)

func (h *heldResponse) open(outer http.ResponseWriter, limit int) {
	if h.outer, h.header, h.limit = outer, outer.Header(), limit; len(h.header) > 0 {
		h.before = h.header.Clone()
	}
}

// restore takes the handler's changes out of the headers, since its response may never be sent.
func (h *heldResponse) restore() {
	clear(h.header)
	maps.Copy(h.header, h.before)
}

func (h *heldResponse) Header() http.Header { return h.header }

// WriteHeader treats a status as net/http does, except that it drops an informational one.
func (h *heldResponse) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	}
	if h.status != 0 || status < 200 {
		return
	}
	h.status, h.encoded = status, httpreply.AppendStatus(h.smallBuffer[:0], status)
	for name, values := range h.header {
		if h.isFirstOnly(name) {
			h.sendFirstOnly(name, values)
		} else {
			h.encoded = httpreply.AppendHeader(h.encoded, name, values, h.before[name])
		}
	}
	for name := range h.before {
		if _, kept := h.header[name]; !kept {
			h.encoded = httpreply.AppendHeader(h.encoded, name, nil, nil)
		}
	}
	h.encoded = httpreply.EndHeaders(h.encoded)
	h.bodyStart, h.length = len(h.encoded), h.header.Get("Content-Length")
}

// isFirstOnly reports whether a header belongs to one caller or to one connection.
// A cookie may be a credential, which has no place in a record.
func (h *heldResponse) isFirstOnly(name string) bool {
	switch name = http.CanonicalHeaderKey(name); name {
	case "Set-Cookie", HeaderReplayed,
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	for listed := range elements(h.header["Connection"]) {
		if strings.EqualFold(listed, name) {
			return true
		}
	}
	return false
}

func (h *heldResponse) sendFirstOnly(name string, values []string) {
	if h.firstOnly == nil {
		h.firstOnly = http.Header{}
	}
	h.firstOnly[name] = slices.Clone(values)
}

func (h *heldResponse) Write(data []byte) (int, error) {
	h.WriteHeader(http.StatusOK)
	if h.err == nil && len(h.encoded)+len(data) > h.limit {
		h.err = fmt.Errorf("idemhttp: the response is over the limit of %d bytes, which idem.WithMaxReplyBytes sets", h.limit)
	}
	if h.err != nil {
		return 0, h.err
	}
	h.encoded = append(h.encoded, data...)
	return len(data), nil
}

// close returns the encoded response, once the handler has returned.
func (h *heldResponse) close() ([]byte, error) {
	h.WriteHeader(http.StatusOK)
	for name := range elements(h.firstOnly["Trailer"]) {
		h.sendFirstOnly(http.TrailerPrefix+name, h.header.Values(name))
	}
	for name, values := range h.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			h.sendFirstOnly(name, values)
		}
	}
	if h.err == nil {
		h.err = h.checkLength()
	}
	return h.encoded, h.err
}

// checkLength refuses a body that contradicts its Content-Length, as when a handler's copy
// from elsewhere broke off. No client could read that response, or any replay of it.
func (h *heldResponse) checkLength() error {
	if h.length == "" || !httpreply.AllowsBody(h.status) {
		return nil
	}
	written := len(h.encoded) - h.bodyStart
	// net/http drops a length that is not a number, and so such a length does no harm.
	if declared, err := strconv.Atoi(h.length); err == nil && declared >= 0 && declared != written {
		return fmt.Errorf("idemhttp: the response has a Content-Length of %d, and a body of %d bytes", declared, written)
	}
	return nil
}

// The methods below are those that an [http.ResponseController] looks for.

func (h *heldResponse) FlushError() error {
	h.refusal = errHeld
	return errHeld
}

func (h *heldResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	h.refusal = errHeld
	return nil, nil, errHeld
}

func (h *heldResponse) SetReadDeadline(deadline time.Time) error {
	return http.NewResponseController(h.outer).SetReadDeadline(deadline)
}

func (h *heldResponse) SetWriteDeadline(deadline time.Time) error {
	return http.NewResponseController(h.outer).SetWriteDeadline(deadline)
}

// elements yields the items of a header whose values are comma-separated lists.
func elements(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for element := range strings.SplitSeq(value, ",") {
				if element = strings.TrimSpace(element); element != "" && !yield(element) {
					return
				}
			}
		}
	}
}
