package idem

// This file keeps answers within the limit of WithMaxReplyBytes.

import (
	"encoding/json"
	"fmt"

	"github.com/idemgen/idemgen/runtime/internal/reply"
	"github.com/idemgen/idemgen/runtime/internal/seam"
)

// checkSize fails if an answer is too large for any caller to read. Such an answer must not be recorded.
func checkSize(answer reply.Reply, limit int) error {
	if size := len(answer.Body) + len(answer.Detail); size > limit {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", seam.ErrUnrecordable, size, limit)
	}
	if answer.Failed() && !(&Problem{Code: answer.Code, Data: answer.Body}).fits(limit) {
		return fmt.Errorf("%w: as JSON, its code and data pass the limit of %d bytes", seam.ErrUnrecordable, limit)
	}
	return nil
}

// shortenToFit cuts a detail that is too long to be sent. The caller then still
// learns the code, the data and the outcome.
func (p *Problem) shortenToFit(limit int) {
	const kept = 200
	if len(p.Detail) > kept && !p.fits(limit) {
		p.Detail = fmt.Sprintf("%.*s… (cut from %d bytes)", kept, p.Detail, len(p.Detail))
	}
}

// fits reports whether the problem is within the limit once it is encoded as JSON, where
// escaping can turn one byte into six. Clients accept an error of 4 KiB more than the limit.
// This uses half of that allowance, and leaves the rest for a shortened detail and the other members.
func (p *Problem) fits(limit int) bool {
	const allowance = 2 << 10
	if 6*(len(p.Code)+len(p.Detail)+len(p.Data))-allowance <= limit {
		return true
	}
	text, _ := json.Marshal(p.Code + p.Detail)
	data, _ := json.Marshal(json.RawMessage(p.Data)) // Data that is not JSON is not sent as JSON.
	return len(text)+len(data)-allowance <= limit
}
