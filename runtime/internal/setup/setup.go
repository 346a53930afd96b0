// Package setup lets a store whose constructor returns no error tell a server's
// constructor that it can't be used.
package setup

// A Fault is embedded in a store. The zero Fault means that nothing is wrong.
type Fault struct{ err error }

// NewFault returns a Fault that reports err.
func NewFault(err error) Fault { return Fault{err} }

func (f Fault) fault() error { return f.err }

// FaultOf returns what is wrong with a store that embeds a [Fault], or nil.
func FaultOf(store any) error {
	if faulty, ok := store.(interface{ fault() error }); ok {
		return faulty.fault()
	}
	return nil
}
