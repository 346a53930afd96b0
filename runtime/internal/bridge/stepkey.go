package bridge

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// StepKey returns the key of a call's step. Providers remember these keys, so the form must never change.
func StepKey(id ID, name string) string {
	form := []byte("idem step 1")
	for _, part := range []string{id.Scope, id.Service, id.Method, id.Key, name} {
		form = fmt.Appendf(form, " %d:%s", len(part), part)
	}
	sum := sha256.Sum256(form)
	return "st-" + hex.EncodeToString(sum[:16])
}
