package idemtest

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/idemgen/idemgen/runtime/internal/jsoncodec"
)

// A valueError says that a value changed. Unlike the other findings of Check, it has nothing to do with a failure point.
type valueError struct{ message string }

func (e *valueError) Error() string { return e.message }

const (
	adviceCarried = "JSON does not carry it as it is. Look for an unexported field, or for a marshaler that masks, rounds or has no matching unmarshaler"
	adviceChanged = "the caller never sees such a change, and a replay does not repeat it. Return the value as a result, or change a copy"
)

// A valueWatch compares the Go values at the two ends of one call. It is shown those of every
// call in the process, and knows its own by their JSON. A method with a codec of its own shows it nothing.
type valueWatch struct {
	mayDiffer []string

	mu       sync.Mutex
	requests []jsoncodec.Sighting
	codec    reflect.Type       // of the call, once its request has been seen
	results  map[string][]error // by their JSON: what each result lost, or nil
}

func newValueWatch(mayDiffer []string) *valueWatch {
	return &valueWatch{mayDiffer: mayDiffer, results: map[string][]error{}}
}

func (w *valueWatch) see(s jsoncodec.Sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case s.Step != jsoncodec.ResultEncoded:
		w.requests = append(w.requests, s)
	case s.Codec == w.codec:
		// A result is compared at once, since it may point to state that changes later.
		w.results[string(s.JSON)] = append(w.results[string(s.JSON)], w.checkArrival(s, "the result", "the caller"))
	}
}

// requestsAt returns the sightings of a request. Client and server share its bytes, so their address identifies it.
func (w *valueWatch) requestsAt(step jsoncodec.Step, body []byte) []jsoncodec.Sighting {
	return slices.DeleteFunc(slices.Clone(w.requests), func(s jsoncodec.Sighting) bool {
		return s.Step != step || len(body) == 0 || len(s.JSON) == 0 || &s.JSON[0] != &body[0]
	})
}

// checkRequest is called before the request is served.
func (w *valueWatch) checkRequest(body []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	sent := w.requestsAt(jsoncodec.RequestEncoded, body)
	if len(sent) == 0 {
		return nil
	}
	w.codec = sent[0].Codec
	return w.checkArrival(sent[0], "the request", "the handler")
}

// checkServed is called once the request has an answer.
func (w *valueWatch) checkServed(request, result []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, used := range w.requestsAt(jsoncodec.RequestDecoded, request) {
		fresh, err := used.Decode()
		if err != nil {
			return err
		}
		if d := firstDifference(fresh, used.Value, w.mayDiffer); d != nil {
			return d.explain("the handler changed %s from %s to %s", "the request", adviceChanged)
		}
	}
	// A result is read back from its record, so only its JSON tells it apart from those of parallel
	// tests. It is known to have lost something only if every result with that JSON has.
	if losses := w.results[string(result)]; len(losses) > 0 && !slices.Contains(losses, nil) {
		return losses[0]
	}
	return nil
}

// checkArrival compares a value that was encoded with what its receiver gets.
func (w *valueWatch) checkArrival(sent jsoncodec.Sighting, what, receiver string) error {
	received, err := sent.Decode()
	if err != nil {
		return &valueError{fmt.Sprintf("%s can't decode %s: %v", receiver, what, err)}
	}
	if d := firstDifference(sent.Value, received, w.mayDiffer); d != nil {
		return d.explain("%s was sent as %s, but "+receiver+" gets %s", what, adviceCarried)
	}
	return nil
}

// explain words d by a format that takes the place and the two values.
func (d *difference) explain(format, whole, advice string) error {
	place := whole
	if d.path != "" {
		place = d.path + " in " + whole
	}
	return &valueError{fmt.Sprintf(format+": %s. If it does no harm, add %q to the case's MayDiffer", place, d.before, d.after, advice, d.path)}
}
