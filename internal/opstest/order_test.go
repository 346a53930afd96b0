package opstest

import (
	"testing"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
	"github.com/idemgen/idemgen/testdata/oncall"
)

func TestStepsAreInTheOrderInWhichTheyStarted(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, f *sqltest.Fixture) {
		if shop.Leave(oncall.Checkout, "k"); f != nil && f.Dialect == sqlstore.SQLite {
			f.Admin("UPDATE idem_records_steps SET started = 1000") // Both steps often start within one tick of its clock.
		}
		if steps := shop.Find("k").Progress.Steps; len(steps) != 2 || steps[0].Name != "reserve" {
			t.Errorf("the steps are %+v; want reserve and then charge", steps)
		}
	})
}
