package sqlstore

// This file decides how many connections the store may use.

import "sync"

// serverConnections is more than PostgreSQL or MySQL accepts by default, so it holds
// back only a process that has lost control of its connections.
const serverConnections = 256

// size is the pool's own limit, without what setAside has added to it.
func (p *pool) size() int {
	limit := p.db.Stats().MaxOpenConnections
	switch {
	case limit == 0:
		return p.mostAtOnce
	case p.onServer:
		return limit - p.gate.Overdue()
	}
	return limit
}

// resizing keeps two changes of a limit from overwriting each other. Stores may share a pool, so it is global.
var resizing sync.Mutex

// setAside is an [admission.SetAside]. A connection can't be taken out of a
// [sql.DB], so the pool's limit is raised by one for as long as it is stuck.
func (p *pool) setAside() (ended func()) {
	resize := func(by int) {
		resizing.Lock()
		defer resizing.Unlock()
		if limit := p.db.Stats().MaxOpenConnections; limit > 0 && p.onServer {
			p.db.SetMaxOpenConns(max(limit+by, 1))
		}
	}
	resize(+1)
	return func() { resize(-1) }
}
