package reply

// Attempts have odd tokens, so even ones can say something about a record. These marks
// are stored, and must not change. A server that doesn't know them sees ordinary tokens.
const (
	// UnstartedToken marks a lapsed record under which no handler has ever run.
	UnstartedToken = 0x756e7374_61727464

	// MarkMask selects the bits in which a random token has one of the marks below.
	MarkMask = 0xffff

	// RefusedMark is on a lapsed record whose attempts all refused the request, as with a 401.
	// None of them was cut short, so the record needs no operator.
	RefusedMark = 0x7266

	// operatorMark is on a record that an operator has written.
	operatorMark = 0x6f70
)

// NewOperatorToken is [NewToken] for an operator, so that a settlement can later be told from a handler's answer.
func NewOperatorToken() int64 { return NewToken()&^MarkMask | operatorMark }

// IsOperatorToken reports whether [NewOperatorToken] made a token.
func IsOperatorToken(token int64) bool { return token&MarkMask == operatorMark }

// NewRefusedToken is [NewToken] with the [RefusedMark].
func NewRefusedToken() int64 { return NewToken()&^MarkMask | RefusedMark }

// IsRefusedToken reports whether [NewRefusedToken] made a token.
func IsRefusedToken(token int64) bool { return token&MarkMask == RefusedMark }
