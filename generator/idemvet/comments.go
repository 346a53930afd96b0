package idemvet

import (
	"go/ast"
	"go/token"
	"regexp"
	"strings"
	"unicode"
)

// ignoreComment matches the comment that silences a finding, also with the spaces that people and editors add.
// It does not begin with "//idem:", which the generator keeps for declarations.
var ignoreComment = regexp.MustCompile(`^/[/*] ?idemvet: ?ignore\b`)

type line struct {
	file   *token.File
	number int
}

func (p *program) lineOf(pos token.Pos) line {
	return line{p.pass.Fset.File(pos), p.pass.Fset.PositionFor(pos, false).Line}
}

func (p *program) isIgnored(pos token.Pos) bool {
	return len(p.ignored) > 0 && p.ignored[p.lineOf(pos)]
}

// readComments notes the lines that are silenced, and reports the comments that give no reason.
func (p *program) readComments(file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			directive := ignoreComment.FindString(comment.Text)
			if directive == "" {
				continue
			}
			if !strings.ContainsFunc(comment.Text[len(directive):], unicode.IsLetter) {
				p.pass.Reportf(comment.Pos(), "this comment gives no reason, and so silences nothing; write //idemvet:ignore and then why the code is safe")
				continue
			}
			if !p.ignoreLine(file, p.lineOf(comment.Pos())) {
				below := p.lineOf(group.End())
				below.number++
				p.ignoreLine(file, below)
			}
		}
	}
}

// ignoreLine silences a line, and reports whether there is code on it. A call that goes on over
// several lines is silenced by its first or its last, wherever its parenthesis opens.
func (p *program) ignoreLine(file *ast.File, wanted line) (hasCode bool) {
	ast.Inspect(file, func(node ast.Node) bool {
		if _, isComment := node.(*ast.CommentGroup); isComment || node == nil {
			return false
		}
		first, last := p.lineOf(node.Pos()), p.lineOf(node.End())
		if first == wanted || last == wanted {
			hasCode, p.ignored[wanted] = true, true
			if call, ok := node.(*ast.CallExpr); ok {
				p.ignored[p.lineOf(call.Lparen)] = true
			}
		}
		return first.number <= wanted.number && wanted.number <= last.number
	})
	return hasCode
}
