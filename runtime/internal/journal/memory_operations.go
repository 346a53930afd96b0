package journal

// This file implements [Operations] in memory.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

func (m *memory) List(_ context.Context, filter Filter, limit int) (calls []Call, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.store.Now()
	for id := range m.ids.From(max(filter.AfterID, filter.ID)) {
		if len(calls) == limit || filter.ID != "" && id != filter.ID {
			break
		}
		c := m.rows[id].at(now)
		if c.ID > filter.AfterID && (filter.Key == "" || c.Record.Key == filter.Key) &&
			(filter.Scope == nil || c.Record.Scope == *filter.Scope) && (!filter.StuckOnly || c.Stuck()) {
			calls = append(calls, c)
		}
	}
	return calls, nil
}

func (m *memory) Steps(_ context.Context, id string) ([]Step, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.rows[id]; r != nil {
		return slices.Clone(r.steps), nil
	}
	return nil, nil
}

func (m *memory) EachStep(_ context.Context, take func(idemtype.RecordID, string)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.rows {
		for _, step := range r.steps {
			if step.Kind == StepCall || step.Kind == StepGiven {
				take(r.Record, step.Name)
			}
		}
	}
	return nil
}

func (m *memory) StoreTerms(_ context.Context, id, name string, terms []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.rows[id]; r != nil {
		if at := slices.IndexFunc(r.steps, func(step Step) bool { return step.Name == name }); at >= 0 {
			r.steps[at].Terms = terms
		}
	}
	return nil
}

func (m *memory) Intervene(ctx context.Context, call Call, decide func(Call, []Step) (Change, error)) error {
	m.fences.Lock()
	defer m.fences.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.rows[call.ID]
	if r == nil {
		return ErrLost
	}
	r.Now = m.store.Now()
	change, err := decide(r.at(r.Now), slices.Clone(r.steps))
	if err != nil {
		return err
	}
	if change.Remove {
		m.delete(r)
		return nil
	}
	if r.Outbox == "" && change.Answer != nil {
		return m.settle(ctx, r, change)
	}
	r.Token, r.Attempts, r.LastError, r.wakes, r.Deadline = reply.NewToken(), 0, "", time.Time{}, r.Now.Add(r.resumedFor(change))
	r.Resumed = true
	m.place(r, NoLine, r.Now)
	if r.fence = r.Token; change.Answer != nil {
		r.Answer = change.Answer
	}
	for _, step := range change.Give {
		r.record(Step{Name: step.Name, Kind: StepGiven, Result: step.Result}, r.Now)
	}
	r.steps = slices.DeleteFunc(r.steps, func(step Step) bool { return slices.Contains(change.Forget, step.Name) })
	return nil
}

// settle answers a steps call, and marks its record as an operator's. It needs mu.
func (m *memory) settle(ctx context.Context, r *row, change Change) error {
	m.answer(r, change.Answer)
	record, err := m.store.Get(ctx, r.Record)
	if err != nil {
		return err
	}
	_, err = m.store.Update(ctx, idemtype.Update{IfToken: record.Token, IfState: idemtype.StateAnswered, Write: idemtype.Write{
		ID: r.Record, State: idemtype.StateAnswered, Token: reply.NewOperatorToken(),
		Fingerprint: record.Fingerprint, Reply: change.Answer, Keep: max(r.Keep, change.Keep),
	}})
	return err
}

func (m *memory) Survey(context.Context) (backlogs []idemtype.Backlog, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.store.Now()
	for _, r := range m.rows {
		c := r.at(now)
		group := idemtype.Backlog{Outbox: c.Outbox, Service: c.Record.Service, Method: c.Record.Method}
		i, found := slices.BinarySearchFunc(backlogs, group, func(a, b idemtype.Backlog) int {
			return cmp.Or(cmp.Compare(a.Outbox, b.Outbox), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Method, b.Method))
		})
		if !found {
			backlogs = slices.Insert(backlogs, i, group)
		}
		backlogs[i].Oldest = max(backlogs[i].Oldest, now.Sub(cmp.Or(r.wakes, c.Created)))
		switch {
		case c.Stuck():
			backlogs[i].Stuck++
		case c.Waiting:
			backlogs[i].Waiting++
		default:
			backlogs[i].Pending++
		}
	}
	return backlogs, nil
}

func (m *memory) Hasten(context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.store.Now()
	for _, r := range m.rows {
		if r.Due.After(now) && (!r.wakes.After(now) || r.LastError != "") {
			m.place(r, NoLine, now)
		}
		for i, step := range r.steps {
			if step.Result == nil {
				r.steps[i].Updated = now.Add(longAgo)
			}
		}
	}
	return nil
}
