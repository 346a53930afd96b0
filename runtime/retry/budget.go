package retry

import "sync"

// A Budget keeps an outage from multiplying the load: retries draw on it, and
// only successes refill it. It is safe for concurrent use, and clients may share one.
type Budget struct {
	size, refill float64

	mu   sync.Mutex
	left float64
}

// NewBudget returns a full budget of size retries, to which each success gives
// back refill. So n successes allow at most size + n*refill retries.
func NewBudget(size int, refill float64) *Budget {
	return &Budget{size: float64(size), refill: refill, left: float64(size)}
}

// Spend takes one retry from the budget, and reports whether there was one.
func (b *Budget) Spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.left < 1 {
		return false
	}
	b.left--
	return true
}

// Refill credits one success.
func (b *Budget) Refill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left = min(b.left+b.refill, b.size)
}
