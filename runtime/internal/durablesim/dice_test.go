package durablesim

import (
	"math/rand/v2"
	"time"
)

// dice returns random numbers that follow from the seed, the instant and a purpose. One
// shared stream would depend on the order in which goroutines happen to draw. Every wait
// is a random number of nanoseconds, so goroutines don't meet in an instant and race.
func (w *world) dice(purpose ...string) *dice {
	d := new(dice)
	d.seed(w, purpose)
	return d
}

type dice struct{ source rand.PCG }

func (d *dice) seed(w *world, purpose []string) {
	const odd = 0x9e3779b97f4a7c15
	stream := w.seed
	for _, part := range purpose {
		for i := range len(part) {
			stream = (stream + uint64(part[i])) * odd
		}
	}
	d.source.Seed(stream*odd, uint64(w.age())*odd)
}

func (d *dice) below(n int) int { return int(d.source.Uint64() % uint64(n)) }

func (d *dice) chance(p float64) bool { return float64(d.source.Uint64()>>11) < p*(1<<53) }

// upTo returns at least a microsecond, which is what orders the IDs of calls.
func (d *dice) upTo(limit time.Duration) time.Duration {
	return time.Microsecond + time.Duration(d.source.Uint64()%uint64(limit))
}

func pick[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }
