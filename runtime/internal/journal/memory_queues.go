package journal

// This file implements [Queues] in memory.

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reply"
)

func (m *memory) InTx(ctx context.Context) bool { return m.store.InTx(ctx) }

func (m *memory) Enqueue(ctx context.Context, entry Call, timing Timing) error {
	now := m.store.Now()
	return m.store.OnCommit(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.insert(entry, timing, now)
	})
}

// dueFrom returns up to limit rows that are due, from a spot to the end of the line with a number. It needs mu.
func (m *memory) dueFrom(start spot, lastLine int64, limit int) (rows []*row) {
	now := m.store.Now()
	for s := range m.lines.From(start) {
		if len(rows) == limit || s.queue != start.queue || s.line > lastLine || s.line == 0 && s.Due.After(now) {
			break
		}
		rows = append(rows, m.rows[s.ID])
	}
	return rows
}

func (m *memory) Due(_ context.Context, queues []Queue) (calls []bool, topics bool, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, queue := range queues {
		newlyDue, inLine := m.dueFrom(spot{queue: queue}, 0, 1), m.dueFrom(spot{queue: queue, line: 1}, StartOf(queue, LaterTry+1).number(), 1)
		calls = append(calls, len(newlyDue)+len(inLine) > 0)
	}
	return calls, m.firstDueTopic() != nil, nil
}

func (m *memory) Look(_ context.Context, after []Line) ([]Page, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pages := make([]Page, len(after))
	for i, line := range after {
		start, last := spot{queue: line.Queue}, int64(0)
		if line.Tier != NoLine {
			start.line, last = line.number()+1, StartOf(line.Queue, line.Tier+1).number()
		}
		for _, r := range m.dueFrom(start, last, PageSize) {
			if line.Tier == NoLine {
				m.place(r, TierAfter(r.Attempts), r.Created)
			}
			pages[i] = append(pages[i], r.line)
		}
	}
	return pages, nil
}

func (m *memory) Claim(_ context.Context, request ClaimRequest) ([]Yield, error) {
	m.fences.Lock() // An entry's fence is its token.
	defer m.fences.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	found, token, now := map[Line][]Call{}, reply.NewToken(), m.store.Now()
	for _, share := range request.Shares {
		for _, r := range m.rowsFor(share) {
			found[share.Line] = append(found[share.Line], r.at(now))
		}
	}
	v := request.judge(found, token)
	for _, id := range v.stuck {
		m.place(m.rows[id], NoLine, time.Time{})
	}
	for hold, ids := range v.holds {
		for _, id := range ids {
			r := m.rows[id]
			r.Token, r.Attempts, r.signalled, r.RunEnds = token, r.Attempts+1, false, now.Add(min(request.RunsFor, longestRun))
			m.place(r, NoLine, now.Add(hold))
		}
	}
	for reason, ids := range v.unexplained {
		for _, id := range ids {
			m.rows[id].LastError = reason
		}
	}
	return v.yields, nil
}

func (m *memory) rowsFor(share Share) (rows []*row) {
	queue, line := share.Line.Queue, share.Line.number()
	if !share.Youngest {
		return m.dueFrom(spot{queue, line, Place{share.After.Due, share.After.ID + "\x00"}}, line, share.reads())
	}
	for s := range m.lines.Before(spot{queue: queue, line: line + 1}) {
		if len(rows) == share.reads() || s.queue != queue || s.line != line {
			break
		}
		rows = append(rows, m.rows[s.ID])
	}
	return rows
}

func (m *memory) Remove(_ context.Context, runs []Call) error {
	for _, run := range runs {
		_ = m.change(run, hasLease, m.delete) // An entry that was lost is left alone.
	}
	return nil
}
