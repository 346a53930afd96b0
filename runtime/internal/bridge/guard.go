package bridge

import "context"

// OpenTx reports whether ctx is that of code which runs in a transaction that has not committed:
// a tx handler, a Tx step, an answer function, or the function of InTx. It also says whose
// context it is, for an error message. Package idem sets it.
var OpenTx func(ctx context.Context) (owner string, open bool)
