package keyheader

import "context"

// A Note is what a transport tells the server about an unusual key header.
type Note struct {
	// Merged is the whole text of a header that repeated the key.
	Merged string

	// Unreadable holds an idem.Problem that says why the header gave no key.
	// It refuses the request only if the method takes its key from the header.
	Unreadable error
}

type noteKey struct{}

// WithNote attaches a note to the context of one request.
func WithNote(ctx context.Context, note Note) context.Context {
	if note == (Note{}) {
		return ctx
	}
	return context.WithValue(ctx, noteKey{}, note)
}

// TakeNote returns a request's note, and a context without it for the calls that its handler makes.
func TakeNote(ctx context.Context) (context.Context, Note) {
	note, ok := ctx.Value(noteKey{}).(Note)
	if ok {
		ctx = context.WithValue(ctx, noteKey{}, nil)
	}
	return ctx, note
}
