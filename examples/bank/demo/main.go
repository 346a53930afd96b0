// Demo sends the same transfers through the same bad network twice: with plain
// retries, and through the generated client. It then audits the database, and
// fails unless the generated client's books agree with it to the cent.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/retry"
)

const (
	transfers = 1000
	callers   = 16
)

var (
	// Some delays outlast the attempt timeout, so requests arrive after their retries.
	faults = idemtest.Faults{Seed: 1, DropRequest: 0.20, DropReply: 0.10, Delay: 0.05, MaxDelay: 400 * time.Millisecond}

	// So few attempts that some calls use them all up.
	policy = retry.Policy{Attempts: 3, AttemptTimeout: 300 * time.Millisecond, Backoff: 5 * time.Millisecond, MaxBackoff: 50 * time.Millisecond}
)

func main() {
	if err := demonstrate(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func demonstrate(ctx context.Context) error {
	fmt.Printf("%d transfers over HTTP that drops %.0f%% of requests and %.0f%% of replies, and delays %.0f%%.\n\n",
		transfers, 100*faults.DropRequest, 100*faults.DropReply, 100*faults.Delay)
	plain, err := run(ctx, plainRetries)
	if err != nil {
		return err
	}
	generated, err := run(ctx, generatedClient)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	row := func(name string, format func(int) string, value func(tally) int) {
		fmt.Fprintf(table, "%-30s\t%s\t%s\t\n", name, format(value(plain)), format(value(generated)))
	}
	money := func(cents int) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }
	fmt.Fprintf(table, "\tplain retries\tidemgen\t\n")
	row("calls", strconv.Itoa, func(t tally) int { return t.calls })
	row("attempts", strconv.Itoa, func(t tally) int { return t.attempts })
	row("replays", strconv.Itoa, func(t tally) int { return t.replays })
	row("unknown after the last attempt", strconv.Itoa, func(t tally) int { return t.unknown })
	row("  resolved as paid", strconv.Itoa, func(t tally) int { return t.resolvedPaid })
	row("  resolved as not paid", strconv.Itoa, func(t tally) int { return t.resolvedUnpaid })
	row("transfers applied twice", strconv.Itoa, func(t tally) int { return t.appliedTwice })
	row("paid, by the client's books", money, func(t tally) int { return t.booked })
	row("paid, by the bank's", money, func(t tally) int { return t.received })
	row("money off", money, func(t tally) int { return t.moneyOff })
	if err := table.Flush(); err != nil {
		return err
	}

	switch {
	case generated.appliedTwice > 0 || generated.moneyOff > 0 || generated.booked != generated.received:
		return errors.New("the generated client's books and the bank's disagree")
	case plain.appliedTwice == 0 || generated.unknown == 0:
		return errors.New("the network was too good to show anything")
	}
	return nil
}
