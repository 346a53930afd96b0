package reply

// Attempts have odd tokens, so even ones can say something about a record. These marks
// are stored, and must not change. A server that doesn't know them sees ordinary tokens.
const (
	// UnstartedToken marks a lapsed record under which no handler has ever run.
	UnstartedToken = 0x756e7374_61727464

	// operatorMark is the low bits of a token that an operator has written.
	operatorMark, operatorMask = 0x6f70, 0xffff
)

// NewOperatorToken is [NewToken] for an operator, so that a settlement can later be told from a handler's answer.
func NewOperatorToken() int64 { return NewToken()&^operatorMask | operatorMark }

// IsOperatorToken reports whether [NewOperatorToken] made a token.
func IsOperatorToken(token int64) bool { return token&operatorMask == operatorMark }
