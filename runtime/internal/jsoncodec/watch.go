package jsoncodec

import (
	"reflect"
	"sync"
	"sync/atomic"
)

// A Step is a point at which a value turns into JSON or is made from it.
type Step int

// The steps that can be watched.
const (
	RequestEncoded Step = iota
	RequestDecoded
	ResultEncoded
)

// A Sighting is a request or a result at one step.
type Sighting struct {
	Step  Step
	Codec reflect.Type // the same for methods with the same types of request and result
	JSON  []byte       // the very slice that the codec returned or was given
	Value any          // a pointer to the request or the result

	// Decode returns a pointer to a new value made from JSON, which is what a receiver gets.
	Decode func() (any, error)
}

var (
	watchers     sync.Map // of *func(Sighting)
	watcherCount atomic.Int32
)

// Watch calls see at each step of every call in the process, on that call's goroutine, until stop is called.
// It lets idemtest reach the values that generated code passes around, at the cost of
// one atomic load for each step to a program that is not being tested.
func Watch(see func(Sighting)) (stop func()) {
	watchers.Store(&see, nil)
	watcherCount.Add(1)
	return func() {
		watchers.Delete(&see)
		watcherCount.Add(-1)
	}
}

func watched() bool { return watcherCount.Load() > 0 }

func show[T any](step Step, codec any, data []byte, value T, decode func([]byte) (T, error)) {
	sighting := Sighting{Step: step, Codec: reflect.TypeOf(codec), JSON: data, Value: &value, Decode: func() (any, error) {
		received, err := decode(data)
		return &received, err
	}}
	for see := range watchers.Range {
		(*see.(*func(Sighting)))(sighting)
	}
}
