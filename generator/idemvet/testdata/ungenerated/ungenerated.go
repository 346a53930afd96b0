// Package ungenerated has services for which idemgen has not run.
package ungenerated

import "context"

//idem:service name=Notes
type Notebook interface { // want Notebook has no generated code
	Add(ctx context.Context, text string) error
}

type (
	//idem:service
	Diary interface{ Notebook } // want run idemgen first

	// Shelf is no //idem:service.
	Shelf interface{ Notebook }
)
