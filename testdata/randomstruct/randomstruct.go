// Package randomstruct makes struct types whose fields compete for JSON names. The generator
// and the runtime each work out which fields encoding/json sends, and are both tested on these.
package randomstruct

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
)

// Tags with a name that encoding/json takes, or with none.
var ValidTags = []string{"", "", "", "A", "B", "x", "x,omitempty", ",omitempty", "-", "-,", "é $"}

// InvalidTags have a name that encoding/json, or one of its engines, does not take.
var InvalidTags = []string{"€", "€", "a'b", `a\b`}

// New returns a struct type of ints and embedded structs, whose json tags are drawn from tags.
func New(random *rand.Rand, tags []string) reflect.Type {
	return build(random, tags, 2, new(int))
}

func build(random *rand.Rand, tags []string, depth int, serial *int) reflect.Type {
	var fields []reflect.StructField
	for _, i := range random.Perm(4)[:1+random.IntN(3)] {
		field := reflect.StructField{Name: string(rune('A' + i)), Type: reflect.TypeFor[int]()}
		tag := tags[random.IntN(len(tags))]
		if depth > 0 && random.IntN(3) == 0 {
			field.Type, field.Anonymous = build(random, tags, depth-1, serial), true
			if random.IntN(3) > 0 {
				tag = ""
			}
		}
		// The serial number keeps any two struct types apart, as names would.
		*serial++
		field.Tag = reflect.StructTag(fmt.Sprintf(`json:%s serial:"%d"`, strconv.Quote(tag), *serial))
		fields = append(fields, field)
	}
	return reflect.StructOf(fields)
}

// Leaves returns the index of every int in t.
func Leaves(t reflect.Type) [][]int {
	if t.Kind() != reflect.Struct {
		return [][]int{nil}
	}
	var leaves [][]int
	for field := range t.Fields() {
		for _, rest := range Leaves(field.Type) {
			leaves = append(leaves, append([]int{field.Index[0]}, rest...))
		}
	}
	return leaves
}

// With returns an addressable t in which only the int at index is set.
func With(t reflect.Type, index []int) reflect.Value {
	value := reflect.New(t).Elem()
	value.FieldByIndex(index).SetInt(7)
	return value
}

// MemberOf asks encoding/json which member of t carries the int at index, if any does.
func MemberOf(t reflect.Type, index []int) (name string, sent bool) {
	members := func(value reflect.Value) (all map[string]json.RawMessage) {
		data, err := json.Marshal(value.Interface())
		if err == nil {
			err = json.Unmarshal(data, &all)
		}
		if err != nil {
			panic(err)
		}
		return all
	}
	unset := members(reflect.Zero(t))
	for name, text := range members(With(t, index)) {
		if string(text) != string(unset[name]) {
			return name, true
		}
	}
	return "", false
}
