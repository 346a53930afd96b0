package idemvet

// This file tells reads, which may be repeated, from writes.

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// sqlToken matches a comment, a quoted text or name, a word, or the end of a statement.
	sqlToken = regexp.MustCompile(`--[^\n]*|(?s:/\*.*?\*/)|'[^']*'|"[^"]*"|` + "`[^`]*`" + `|[\pL_%][\pL\d_$]*|;`)

	changingVerbs = []string{"INSERT", "UPDATE", "DELETE", "MERGE"}
	writingVerbs  = append([]string{"REPLACE", "UPSERT", "TRUNCATE", "COPY", "CALL", "CREATE", "ALTER", "DROP"}, changingVerbs...)

	// readingName matches names such as GetUser and listOrders, but not Settle or Getaway.
	readingName = regexp.MustCompile(`^(?i:batch)?(?i:get|head|list|fetch|find|look_?up|search|query|read|describe|count|check|watch|retrieve|ping)([A-Z\d_]|$)`)
	// alsoWritingName matches names such as GetOrCreate and CheckAndCharge.
	alsoWritingName = regexp.MustCompile(`[a-z](Or|And)[A-Z]|^(?i:check)(Out|In)([A-Z]|$)`)
)

// writingVerb returns the verb with which SQL changes the database, or "" if it only reads.
func writingVerb(sql string) string {
	if slices.Contains(writingVerbs, sql) {
		return sql
	}
	var first, previous string
	for _, token := range sqlToken.FindAllString(sql, -1) {
		word := strings.ToUpper(token)
		switch {
		case strings.HasPrefix(word, "--"), strings.HasPrefix(word, "/*"):
			continue
		case word == ";":
			first = ""
		case first == "" && slices.Contains(writingVerbs, word):
			return word
		case first == "":
			first = word
		// In FOR UPDATE and FOR NO KEY UPDATE, the word only locks rows.
		case first == "WITH" && slices.Contains(changingVerbs, word) && previous != "FOR" && previous != "KEY":
			return word
		}
		previous = word
	}
	return ""
}

// namesRead reports whether the name of a function or of a gRPC method says that it only reads.
func namesRead(name string) bool {
	name = path.Base(strings.ReplaceAll(name, ".", "/"))
	return readingName.MatchString(name) && !alsoWritingName.MatchString(name)
}

// requestReads reports whether an HTTP request only reads. If a library hides the verb, the names of its functions decide.
func requestReads(e effect) bool {
	if verb, known := e.Args[0].leadingText(); known || e.Args[0].Kind == kindZero {
		return slices.Contains([]string{"", "GET", "HEAD", "OPTIONS"}, strings.ToUpper(verb))
	}
	return len(e.Path) > 1 && slices.ContainsFunc(e.Path[1:], func(at site) bool { return namesRead(at.Function) })
}
