package idemhttp

// This file makes a recorded response suit a retry whose Accept-Encoding differs. A handler
// may compress only with gzip, which the standard library can undo for such a retry.

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
)

const (
	headerAcceptEncoding  = "Accept-Encoding"
	headerContentEncoding = "Content-Encoding"
)

// offerOnlyGzip returns a request's header, or a copy that offers no encoding but gzip.
func offerOnlyGzip(header http.Header) http.Header {
	offered := header[headerAcceptEncoding]
	if len(offered) == 0 || len(offered) == 1 && (offered[0] == "gzip" || offered[0] == "identity") {
		return header
	}
	narrowed := maps.Clone(header)
	narrowed.Set(headerAcceptEncoding, "identity")
	if acceptsGzip(header) {
		narrowed.Set(headerAcceptEncoding, "gzip")
	}
	return narrowed
}

func acceptsGzip(request http.Header) (accepts bool) {
	for offer := range elements(request[headerAcceptEncoding]) {
		name, weight, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(offer, " ", "")), ";q=")
		q, err := strconv.ParseFloat(weight, 64)
		wanted := err != nil || q > 0
		switch name {
		case "gzip":
			return wanted
		case "*":
			accepts = wanted
		}
	}
	return accepts
}

// decodeUnaccepted returns the plain form of a compressed body that the request can't take,
// and changes the response's header to match. It returns nil if the body suits as it is.
func decodeUnaccepted(request, response http.Header, body []byte) io.Reader {
	if !strings.EqualFold(response.Get(headerContentEncoding), "gzip") || acceptsGzip(request) {
		return nil
	}
	plain, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil // The header is that of outer middleware, or the body is empty.
	}
	response.Del(headerContentEncoding)
	response.Del("Content-Length")
	return plain
}
