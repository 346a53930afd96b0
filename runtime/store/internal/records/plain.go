package records

import (
	"slices"
	"strings"
)

var plainVerbs = [...]string{"SELECT", "INSERT", "UPDATE", "DELETE", "WITH"}

// IsPlain reports whether a handler's SQL is a single statement that cannot end
// a transaction except by failing. It errs towards false, which costs a check.
func IsPlain(query string) bool {
	query = strings.Trim(query, "; \t\r\n")
	if strings.Contains(query, ";") {
		return false
	}
	for strings.HasPrefix(query, "--") { // sqlc starts each statement with a comment.
		_, query, _ = strings.Cut(query, "\n")
		query = strings.TrimSpace(query)
	}
	return slices.ContainsFunc(plainVerbs[:], func(verb string) bool {
		return len(query) > len(verb) && query[len(verb)] <= ' ' && strings.EqualFold(query[:len(verb)], verb)
	})
}
