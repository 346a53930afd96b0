package provider

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// DeclinedCard is the one card that a [Fake] declines.
const DeclinedCard = "declined"

// A Fake is the provider's HTTP API. It keeps its books in memory, and its zero value is ready to serve.
type Fake struct {
	mu      sync.Mutex
	answers map[string]answer // It has the answer that was given for each key.
	charges []Charge
	repeats int
}

// A Charge is money that has been taken from a card.
type Charge struct {
	ID      string
	Card    string
	Cents   int64
	Refunds int // Refunds counts how often the money has been paid back.
}

type answer struct {
	status int
	body   string
}

// ServeHTTP acts on the first request with each Idempotency-Key, and repeats its answer to later ones.
func (f *Fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Idempotency-Key")
	if key == "" || r.ParseForm() != nil {
		http.Error(w, "a request needs an Idempotency-Key and a form", http.StatusBadRequest)
		return
	}
	a := f.answerOnce(key, r)
	w.WriteHeader(a.status)
	fmt.Fprint(w, a.body)
}

func (f *Fake) answerOnce(key string, r *http.Request) answer {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, known := f.answers[key]
	switch {
	case known:
		f.repeats++
		return a
	case r.URL.Path == "/charges":
		a = f.charge(r.PostFormValue("card"), r.PostFormValue("cents"))
	case r.URL.Path == "/refunds":
		a = f.refund(r.PostFormValue("charge"))
	default:
		return answer{http.StatusNotFound, "no such path"}
	}
	if f.answers == nil {
		f.answers = map[string]answer{}
	}
	f.answers[key] = a
	return a
}

func (f *Fake) charge(card, amount string) answer {
	cents, err := strconv.ParseInt(amount, 10, 64)
	if err != nil {
		return answer{http.StatusBadRequest, "cents must be a number"}
	}
	if card == DeclinedCard {
		return answer{http.StatusPaymentRequired, "declined"}
	}
	id := fmt.Sprintf("charge-%d", len(f.charges)+1)
	f.charges = append(f.charges, Charge{ID: id, Card: card, Cents: cents})
	return answer{http.StatusOK, id}
}

func (f *Fake) refund(id string) answer {
	i := slices.IndexFunc(f.charges, func(c Charge) bool { return c.ID == id })
	if i < 0 {
		return answer{http.StatusNotFound, "no such charge"}
	}
	f.charges[i].Refunds++
	return answer{http.StatusOK, "refund-of-" + id}
}

// Charges returns every charge, the oldest first.
func (f *Fake) Charges() []Charge {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.charges)
}

// Repeats counts the requests whose key had been seen before.
func (f *Fake) Repeats() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.repeats
}
