package model

import (
	"fmt"
	"go/token"
	"maps"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/diag"
)

// A Doubt is something in a service that may not work. It becomes a warning unless the user allows it by name.
type Doubt struct {
	Name string // such as big.Float, Create.user or ErrTimeout
	Text string // what may be wrong; how to mend it
	Pos  token.Position
}

// An Allowance is a name in an allow directive.
type Allowance struct {
	Name string
	Pos  token.Position
	// Borrowed is set if it comes with an interface of another package. It may be needed there,
	// so it gets no warning if it silences nothing here.
	Borrowed bool
}

// Doubtf adds a doubt to s.
func (s *Service) Doubtf(pos token.Position, name, format string, args ...any) {
	s.Doubts = append(s.Doubts, Doubt{name, fmt.Sprintf(format, args...), pos})
}

// warnOfDoubts warns of each doubt that is not allowed, and of each allowance that has no doubt.
// An allowance holds for all of files, because a type that services share is checked only once.
func (v *Validator) warnOfDoubts(files []*File) {
	allowed, doubted := map[string]bool{}, map[string]bool{}
	for _, file := range files {
		for _, s := range file.Services {
			for _, allowance := range s.Allowances {
				allowed[allowance.Name] = true
			}
			for _, doubt := range s.Doubts {
				doubted[doubt.Name] = true
			}
		}
	}
	names := slices.Sorted(maps.Keys(doubted))
	for _, file := range files {
		howToAllow := "put //idem:allow %s above %s"
		if file.FromSpec {
			howToAllow = "add allow: [%s] to the service %s"
		}
		for _, s := range file.Services {
			for _, doubt := range s.Doubts {
				if !allowed[doubt.Name] {
					v.Problems.Warnf(doubt.Pos, "%s. To accept this, "+howToAllow, doubt.Text, doubt.Name, s.Name)
				}
			}
			for _, allowance := range s.Allowances {
				if !doubted[allowance.Name] && !allowance.Borrowed {
					v.Problems.Warnf(allowance.Pos, "there is no warning about %s to allow; %s", allowance.Name, removeOrRespell(allowance.Name, names))
				}
			}
		}
	}
}

func removeOrRespell(name string, choices []string) string {
	if nearest := diag.Nearest(name, choices); nearest != "" {
		return diag.Hint(name, []string{nearest})
	}
	return "remove it"
}
