package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

const maxBodyBytes = 1 << 20

// transferRoute serves POST /accounts/{account}/transfers, with a body and a
// status of its own. Its service is the generated wrapper.
type transferRoute struct{ service bank.Bank }

func (route transferRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Payee string `json:"payee"`
		Cents int64  `json:"cents"`
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&body); err != nil {
		http.Error(w, "bad body: "+err.Error(), http.StatusBadRequest)
		return
	}

	key, err := idemhttp.ReadKey(r.Header)
	if err != nil {
		idemhttp.WriteError(w, err)
		return
	}
	var info idem.CallInfo
	ctx := idem.ContextWithCallInfo(idem.ContextWithKey(r.Context(), key), &info)
	receipt, err := route.service.Transfer(ctx, bank.TransferRequest{From: r.PathValue("account"), To: body.Payee, Amount: body.Cents})
	if info.Replayed {
		w.Header().Set(idemhttp.HeaderReplayed, "true")
	}
	if err != nil {
		idemhttp.WriteError(w, err)
		return
	}

	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Location", fmt.Sprintf("/transfers/%d", receipt.ID))
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(receipt) // A caller that has gone will ask again.
}
