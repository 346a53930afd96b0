package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const creditLimit = 100_00

// invoices has ordinary handlers, which know nothing of keys or retries. They only use
// store.DB(r.Context()), which behind the middleware is the request's transaction.
type invoices struct{ store *sqlstore.Store }

func newInvoiceRoutes(ctx context.Context, store *sqlstore.Store) (http.Handler, error) {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /customers/{customer}/invoices", invoices{store}.create)
	routes.HandleFunc("GET /customers/{customer}/invoices", invoices{store}.total)
	_, err := store.DB(ctx).ExecContext(ctx,
		`CREATE TABLE IF NOT EXISTS invoices (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, cents INTEGER NOT NULL) STRICT`)
	return routes, err
}

func (h invoices) create(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Cents int32 `json:"cents"`
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Cents <= 0 {
		http.Error(w, `the body must be {"cents": N}, with a positive N`, http.StatusBadRequest)
		return
	}
	ctx, customer := r.Context(), r.PathValue("customer")
	var id, owed int64
	err := h.store.DB(ctx).QueryRowContext(ctx,
		`INSERT INTO invoices (customer, cents) VALUES (?, ?) RETURNING id`, customer, body.Cents).Scan(&id)
	if err == nil {
		owed, err = h.owed(ctx, customer)
	}
	switch {
	case err != nil:
		serverError(w, err) // Nothing is recorded, so a retry runs this handler again.
	case owed > creditLimit:
		http.Error(w, "over the credit limit", http.StatusPaymentRequired) // The insert is rolled back.
	default:
		writeJSON(w, http.StatusCreated, map[string]int64{"id": id})
	}
}

func (h invoices) total(w http.ResponseWriter, r *http.Request) {
	owed, err := h.owed(r.Context(), r.PathValue("customer"))
	if err != nil {
		serverError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, map[string]int64{"owed": owed})
}

func (h invoices) owed(ctx context.Context, customer string) (cents int64, err error) {
	err = h.store.DB(ctx).QueryRowContext(ctx, `SELECT COALESCE(SUM(cents), 0) FROM invoices WHERE customer = ?`, customer).Scan(&cents)
	return cents, err
}

func serverError(w http.ResponseWriter, err error) {
	slog.Error("invoices", "error", err)
	http.Error(w, "try again", http.StatusInternalServerError)
}

func writeJSON(w http.ResponseWriter, status int, body map[string]int64) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A caller that has gone will ask again.
}
