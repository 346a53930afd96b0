package idemadmin

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

var (
	errNoToken    = errors.New("the request has no token")
	errWrongToken = errors.New("the token is wrong")
)

// RequireToken returns an authorize function for [NewHandler] that lets in whoever knows
// a shared secret. "idemgen ops" sends it as a bearer token. A browser asks for a user name
// and a password: the password is the token, and the name is logged as it was typed.
// So the log can't prove who acted; where it must, check your own sign-in instead.
//
// White space around the token is ignored. An empty token lets nobody in.
func RequireToken(token string) func(*http.Request) (operator string, err error) {
	token = strings.TrimSpace(token)
	want := sha256.Sum256([]byte(token)) // Hashes have one length, so the comparison's time tells nothing.
	return func(r *http.Request) (string, error) {
		name, given, _ := r.BasicAuth()
		if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			name, given = r.Header.Get("Idemgen-Operator"), bearer
		}
		switch got := sha256.Sum256([]byte(strings.TrimSpace(given))); {
		case token == "":
			return "", errors.New("the service was given an empty token, so it lets nobody in")
		case given == "":
			return "", errNoToken
		case subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			return "", errWrongToken
		}
		return cmp.Or(name, "holder of the token"), nil
	}
}

// turnAway tells a stranger nothing, not even why. The log has the reason.
func (h *handler) turnAway(w http.ResponseWriter, r *http.Request, reason error) {
	if !errors.Is(reason, errNoToken) { // A browser always asks without one first.
		h.log().WarnContext(r.Context(), "idemadmin: a visitor was turned away", "remote", r.RemoteAddr, "error", reason)
	}
	status := http.StatusForbidden
	if errors.Is(reason, errNoToken) || errors.Is(reason, errWrongToken) {
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Basic realm="operators", charset="UTF-8"`)
	}
	http.Error(w, http.StatusText(status), status)
}
