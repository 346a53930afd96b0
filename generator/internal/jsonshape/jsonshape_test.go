package jsonshape

import (
	"go/token"
	"go/types"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/idemgen/idemgen/testdata/randomstruct"
)

// static gives a type of package randomstruct as the type checker would.
func static(t reflect.Type) types.Type {
	if t.Kind() != reflect.Struct {
		return types.Typ[types.Int]
	}
	var fields []*types.Var
	var tags []string
	for f := range t.Fields() {
		fields, tags = append(fields, types.NewField(token.NoPos, nil, f.Name, static(f.Type), f.Anonymous)), append(tags, string(f.Tag))
	}
	return types.NewStruct(fields, tags)
}

// memberOf is what Members says in answer to [randomstruct.MemberOf].
func memberOf(s *types.Struct, index []int) (name string, sent bool) {
	members := map[*types.Var]string{}
	for _, m := range Members(s) {
		members[m.Field] = m.Name
	}
	for depth, i := range index {
		inner, isStruct := s.Field(i).Type().(*types.Struct)
		if name, sent = members[s.Field(i)]; sent && isStruct {
			_, sent = memberOf(inner, index[depth+1:])
			break
		}
		s = inner
	}
	return name, sent
}

func TestMembersAreThoseOfEncodingJSON(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 1000 {
		typ := randomstruct.New(random, slices.Concat(randomstruct.ValidTags, randomstruct.InvalidTags))
		for _, index := range randomstruct.Leaves(typ) {
			want, wantSent := randomstruct.MemberOf(typ, index)
			if got, sent := memberOf(static(typ).(*types.Struct), index); sent != wantSent || sent && got != want {
				t.Fatalf("field %v is sent: %v as %q; want %v as %q, in %v", index, sent, got, wantSent, want, typ)
			}
			seen[wantSent]++
		}
	}
	if min(seen[true], seen[false]) < 100 {
		t.Errorf("too few fields of one sort: %v", seen)
	}
}
