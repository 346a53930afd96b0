package schedule

// This file mixes tenants that fail, hang and flood with healthy ones, and checks how long those wait.

import (
	"flag"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

var (
	histories = flag.Uint64("histories", 20, "how many histories to play")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
)

// The promises.
const (
	// A healthy tenant's first and second tries start within a poll, plus one run for each other tenant that has
	// calls. Tenants that hang add nothing, unless two begin to within one timeout; then each may add a timeout,
	// until the runs that began before it was known to hang have ended.
	boundedWait = "healthy work waits only for its turn"

	spared  = "a receiver that is down gets two tries for each call, and then only what the budget pays for"
	obeyed  = "Retry-After is obeyed"
	drained = "a backlog drains within a minute of its receiver's return"
)

const (
	stormLasts = 90 * time.Second
	calmLasts  = time.Minute
)

// A mix is the tenants of one history.
type mix struct {
	*world
	calm  bool
	bound time.Duration

	// surprises counts the tenants that begin to hang together, and unsettled those that may still add to a wait.
	surprises, unsettled int
	settledAt            time.Time
}

func (m *mix) keepsBound(waited time.Duration) bool {
	if m.unsettled == 0 && min(waited, time.Since(m.settledAt)) > m.bound {
		return false
	}
	return waited <= m.bound+time.Duration(m.surprises)*timeout
}

func (m *mix) succeed() Run { return Run{Took: m.upTo(longestRun)} }
func (m *mix) fail() Run    { return Run{Took: m.upTo(longestRun), Failed: true} }

// some returns none, a few, or more than the scheduler keeps in mind.
func (m *mix) some() int { return []int{0, 0, 1, 1, 2, 3, 3 * enough}[m.IntN(7)] }

func (m *mix) addHealthy() {
	t := m.addTenant("healthy", func(call journal.Call, waited time.Duration) Run {
		if !m.keepsBound(waited) {
			m.breaks(boundedWait, "try %d of a call waited %s among %d tenants, and the bound is %s", call.Attempts, waited, len(m.tenants), m.bound)
		}
		if call.Attempts == 1 && m.IntN(5) == 0 {
			return m.fail()
		}
		return m.succeed()
	})
	m.queue(t, 40*m.IntN(2), foreign)
	for range 30 {
		m.after(m.upTo(stormLasts), func() { m.queue(t, 1, "") })
	}
}

// addBuried returns a tenant whose calls stand behind more that this release can't decode than one turn passes over.
func (m *mix) addBuried() {
	t := m.addTenant("buried", func(journal.Call, time.Duration) Run { return m.succeed() })
	m.queue(t, 3*journal.PageSize, foreign)
	m.after(m.upTo(stormLasts), func() { m.queue(t, 1, "") })
}

func (m *mix) addFlooding(calls int) {
	t := m.addTenant("flooding", func(journal.Call, time.Duration) Run { return m.succeed() })
	m.after(m.upTo(5*time.Second), func() { m.queue(t, calls, "") })
}

// addFailing returns a tenant that is down until the storm ends, or for good.
func (m *mix) addFailing(calls int, recovers bool) {
	paid := 0
	t := m.addTenant("failing", func(call journal.Call, _ time.Duration) Run {
		if m.calm && recovers {
			return m.succeed()
		}
		const mostProbes = 25 // Their pauses grow by half, from 100 ms to 15 s.
		if call.Attempts > 2 {
			if paid++; paid > slots+mostProbes {
				m.breaks(spared, "it got %d later tries for %d calls", paid, calls)
			}
		}
		return m.fail()
	})
	m.after(m.upTo(30*time.Second), func() { m.queue(t, calls, "") })
	if !recovers {
		t.left = -calls
	}
}

func (m *mix) addHanging(from time.Duration, isSurprise bool) {
	if isSurprise {
		m.surprises++
		m.unsettled++
	}
	t := m.addTenant("hanging", func(journal.Call, time.Duration) Run {
		if isSurprise {
			isSurprise = false
			m.after(2*timeout, func() { m.unsettled, m.settledAt = m.unsettled-1, time.Now() })
		}
		return Run{Took: timeout, Failed: true}
	})
	m.after(from, func() { m.queue(t, 300, "") })
	t.left = -300
}

func (m *mix) addLimited() {
	var refusals int
	var quietFrom time.Time
	t := m.addTenant("limited", func(journal.Call, time.Duration) Run {
		if refusals++; refusals == 2 {
			quietFrom = time.Now().Add(longestRun)
		}
		if !quietFrom.IsZero() && time.Now().After(quietFrom) {
			m.breaks(obeyed, "request %d came %s after two had been told to wait", refusals, time.Since(quietFrom))
		}
		run := m.fail()
		run.RetryAfter = 10 * time.Minute
		return run
	})
	m.after(m.upTo(30*time.Second), func() { m.queue(t, 100, "") })
	t.left = -100
}

func play(t *testing.T, seed uint64, tamper func(*Scheduler)) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed, tamper)
		m := &mix{world: w}
		for range 1 + m.IntN(3) {
			m.addHealthy()
		}
		for i, n := 0, m.some(); i < n; i++ {
			m.addFlooding(3000 / n)
		}
		failing := m.some()
		for range failing {
			m.addFailing(600/failing, false)
		}
		// A tenant's return is noticed by its own probe. Among many that stay down, that must wait its turn.
		recovering := failing <= 1 && m.IntN(2) == 0
		if recovering {
			m.addFailing(300, true)
		}
		hanging, together := m.IntN(5), m.IntN(4) == 0
		if together && m.IntN(2) == 0 {
			hanging += slots
		}
		for i := range hanging {
			if together {
				m.addHanging(m.upTo(timeout), true)
			} else {
				m.addHanging(time.Duration(i)*(timeout+3*poll), false)
			}
		}
		if m.IntN(2) == 0 {
			m.addLimited()
		}
		if m.IntN(2) == 0 {
			m.addBuried()
		}
		m.bound = poll + time.Duration(len(m.tenants))*longestRun

		w.keepPolling()
		w.play(stormLasts)
		m.calm = true
		w.play(calmLasts)
		// A backlog of retries has to share the slots with tenants that hang, so then it may take longer.
		for _, tenant := range w.tenants {
			if tenant.left > 0 && (hanging == 0 || !strings.HasPrefix(tenant.name, "failing")) {
				w.breaks(drained, "tenant %q has %d calls left", tenant.name, tenant.left)
			}
		}
	})
	return w
}

func TestPromisesHold(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		if w := play(t, seed, func(*Scheduler) {}); w.broken != "" {
			t.Errorf("seed %d broke %q: %s", seed, w.broken, w.detail)
		}
	}
}

func eachTrouble(change func(*trouble)) func(*Scheduler) {
	return func(s *Scheduler) {
		for _, t := range s.troubled {
			change(t)
		}
	}
}

func eachTier(change func(*tier)) func(*Scheduler) {
	return func(s *Scheduler) {
		for _, t := range s.tiers {
			change(t)
		}
	}
}

// Each bug undoes one of the scheduler's rules, by wiping the state that the rule goes by.
func TestPlantedBugsAreCaught(t *testing.T) {
	for name, bug := range map[string]struct {
		promise string
		tamper  func(*Scheduler)
	}{
		"no slot is kept":                  {boundedWait, func(s *Scheduler) { s.kept = 0 }},
		"a hang is forgotten":              {boundedWait, eachTrouble(func(t *trouble) { t.hung = false })},
		"a partition's runs don't count":   {boundedWait, func(s *Scheduler) { clear(s.inPartition) }},
		"a sweep stops after its one page": {boundedWait, eachTier(func(t *tier) { t.sweeping = false })},
		"a tier whose runs hang starves":   {boundedWait, eachTier(func(t *tier) { t.missedTurns = 0 })},
		"each refused call takes a turn":   {boundedWait, func(s *Scheduler) { s.owed = nil }},
		"refused calls block their line":   {"the worker comes to rest", func(s *Scheduler) { clear(s.bookmarks) }},
		"failures cost nothing":            {spared, eachTrouble(func(t *trouble) { t.spent = 0 })},
		"probes have no pause":             {spared, eachTrouble(func(t *trouble) { t.nextProbe = time.Time{} })},
		"there are no probes":              {drained, eachTrouble(func(t *trouble) { t.nextProbe = time.Now().Add(time.Hour) })},
		"Retry-After holds only its call":  {obeyed, eachTrouble(func(t *trouble) { t.pausedUntil = time.Time{} })},
		"runs are not counted":             {"the slots are a limit", func(s *Scheduler) { s.running = 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			const most, from = 200, 47 // The best hidden bugs show at this seed.
			for seed := uint64(from); seed < from+most; seed++ {
				// A history that breaks the promise without the bug would prove nothing.
				if w := play(t, seed, bug.tamper); w.broken == bug.promise && play(t, seed, func(*Scheduler) {}).broken == "" {
					t.Logf("seed %d: %s", seed, w.detail)
					return
				}
			}
			t.Errorf("%d histories did not break %q", most, bug.promise)
		})
	}
}
