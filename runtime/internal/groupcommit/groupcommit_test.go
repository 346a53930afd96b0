package groupcommit

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var (
	errInDoubt = errors.New("the commit's reply was lost")
	errRefused = errors.New("the write was refused")
)

const commitTakes = 2 * time.Millisecond

// A database takes writes that are numbers. It refuses every seventh, which also spoils any group that it is in.
type database struct {
	mu      sync.Mutex
	dice    *rand.Rand
	applied map[int]int

	// doubted has the writes of the groups that ended in doubt.
	doubted  map[int]bool
	underWay bool
	faults   []string
}

func isBad(write int) bool { return write%7 == 0 }

func (d *database) roll(sides int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.dice.IntN(sides)
}

func (d *database) apply(writes ...int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, write := range writes {
		d.applied[write]++
	}
}

func (d *database) commit(writes []int) (committed []int, inDoubt error) {
	if d.underWay || len(writes) == 0 || len(writes) > MaxWrites {
		d.faults = append(d.faults, "a group was empty, too large, or beside another")
	}
	d.underWay = true
	defer func() { d.underWay = false }()
	if time.Sleep(commitTakes); slices.ContainsFunc(writes, isBad) {
		return nil, nil
	}
	switch d.roll(8) {
	case 0: // It times out, and lands later.
		time.Sleep(3 * Patience)
		time.AfterFunc(Patience, func() { d.apply(writes...) })
	case 1: // Its reply is lost.
		d.apply(writes...)
	case 2: // It is lost itself.
	default:
		for i, write := range writes {
			if locked := d.roll(5) == 0; !locked {
				d.apply(write)
				committed = append(committed, i)
			}
		}
		return committed, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, write := range writes {
		d.doubted[write] = true
	}
	return nil, errInDoubt
}

func (d *database) alone(write int) error {
	if time.Sleep(commitTakes); isBad(write) {
		return errRefused
	}
	d.apply(write)
	return nil
}

func TestEveryWriteIsToldTheTruth(t *testing.T) {
	const writes = 300
	seen := map[error]int{}
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			d := &database{dice: rand.New(rand.NewPCG(seed, 0)), applied: map[int]int{}, doubted: map[int]bool{}}
			w, results := New(d.commit), make([]error, writes)
			var all sync.WaitGroup
			for write := range writes {
				time.Sleep(time.Duration(d.roll(1+int(seed))) * 100 * time.Microsecond)
				all.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+d.roll(2000))*time.Millisecond)
					defer cancel()
					start := time.Now()
					results[write] = w.Write(ctx, write, func() error { return d.alone(write) })
					d.mu.Lock()
					defer d.mu.Unlock()
					if results[write] == nil && d.applied[write] != 1 {
						t.Errorf("seed %d: write %d was acknowledged before its commit", seed, write)
					}
					if took := time.Since(start); !d.doubted[write] && took > Patience+2*commitTakes {
						t.Errorf("seed %d: write %d was held up for %v by another group", seed, write, took)
					}
				})
			}
			all.Wait()
			time.Sleep(10 * Patience)
			d.mu.Lock()
			defer d.mu.Unlock()
			for write, err := range results {
				seen[err]++
				times := d.applied[write]
				if isTrue := map[error]bool{
					nil:                      times == 1 && !d.doubted[write],
					errInDoubt:               times <= 1 && d.doubted[write],
					errRefused:               times == 0 && isBad(write),
					context.DeadlineExceeded: times == 0,
				}; !isTrue[err] {
					t.Errorf("seed %d: write %d was made %d times, and got %v", seed, write, times, err)
				}
			}
			if w.mu.Lock(); len(d.faults) > 0 || w.committing || w.unfinished != 0 {
				t.Errorf("seed %d: %q; at the end, committing is %v and %d writes are unfinished", seed, d.faults, w.committing, w.unfinished)
			}
			w.mu.Unlock()
		})
	}
	if len(seen) != 4 {
		t.Errorf("the writes did not end in all four ways: %v", seen)
	}
}

func TestWritesThatArriveDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		w := New(func(writes []int) (committed []int, _ error) {
			sizes = append(sizes, len(writes))
			time.Sleep(commitTakes)
			for i := range writes {
				committed = append(committed, i)
			}
			return committed, nil
		})
		unlocked, start := make(chan struct{}), time.Now()
		go func() { _ = w.Write(t.Context(), 0, func() error { <-unlocked; return nil }) }()
		var all sync.WaitGroup
		for write := range 1 + MaxWrites + 5 {
			synctest.Wait()
			all.Go(func() {
				if err := w.Write(t.Context(), write, func() error { return errRefused }); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if close(unlocked); !slices.Equal(sizes, []int{1, MaxWrites, 5}) || time.Since(start) != 3*commitTakes {
			t.Errorf("beside a lone write that waits for a lock, groups of %v took %v", sizes, time.Since(start))
		}
	})
}

func TestWritesDoNotQueueBehindAGroupThatIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silence := make(chan struct{})
		defer close(silence)
		w := New(func([]int) ([]int, error) { <-silence; return nil, errInDoubt })
		for write := range 2 {
			go func() { _ = w.Write(t.Context(), write, func() error { <-silence; return nil }) }()
			synctest.Wait()
		}
		time.Sleep(time.Millisecond)
		for _, want := range []time.Duration{Patience - time.Millisecond, 0} {
			start := time.Now()
			if err := w.Write(t.Context(), 2, func() error { return nil }); err != nil || time.Since(start) != want {
				t.Errorf("a write gave %v after %s; want %s", err, time.Since(start), want)
			}
		}
	})
}

func TestALoneWriteIsMadeAlone(t *testing.T) {
	w := New(func([]int) ([]int, error) { return nil, errInDoubt })
	for write := range 3 {
		if err := w.Write(t.Context(), write, func() error { return errRefused }); !errors.Is(err, errRefused) {
			t.Error(err)
		}
	}
}
