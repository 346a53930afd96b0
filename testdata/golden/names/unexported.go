package names

import stdctx "context"

type (
	// ledger has methods that are named like the fields of its client and server.
	//
	//idem:service
	ledger interface {
		client(ctx stdctx.Context, req req) (res, error)
		server(ctx stdctx.Context) error
	}

	//idem:service
	HTTPProxy interface {
		Get(ctx stdctx.Context) (string, error)
	}
)
