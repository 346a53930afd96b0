// Demo sends the same checkouts to the shop twice, while it kills the shop's server: first to
// plain code, and then to steps with an outbox. No caller retries. It then audits the shop's
// database, the mailer's and the provider, and fails if the steps have left anything half done.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"text/tabwriter"
)

const (
	checkouts = 400
	callers   = 8
)

func main() {
	run := func() error { return demonstrate(context.Background()) }
	if style := os.Getenv(styleVariable); style != "" {
		run = func() error { return serve(style, os.Getenv(databaseVariable), os.Getenv(partnersVariable)) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func demonstrate(ctx context.Context) error {
	fmt.Printf("%d checkouts whose callers send once and leave, while the server is killed again and again.\n", checkouts)
	fmt.Print("A dead server's calls are taken over when their leases end, after 10 seconds.\n\n")
	plain, err := run(ctx, plainStyle)
	if err != nil {
		return err
	}
	steps, err := run(ctx, stepsStyle)
	if err != nil {
		return err
	}
	return errors.Join(printTable(os.Stdout, plain, steps), judge(plain, steps))
}

func printTable(out io.Writer, plain, steps tally) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	row := func(name string, plain, steps int) { fmt.Fprintf(table, "%-30s\t%d\t%d\t\n", name, plain, steps) }
	fmt.Fprintf(table, "\t   plain code\tidemgen\t\n")
	row("servers killed", plain.kills, steps.kills)
	row("callers who got no answer", plain.unanswered, steps.unanswered)
	row("  whose order never began", plain.neverBegan, steps.neverBegan)
	row("orders confirmed", plain.confirmed, steps.confirmed)
	row("cards declined", plain.declined, steps.declined)
	row("repeats seen by the provider", plain.repeats, steps.repeats)
	row("charged but not confirmed", plain.chargedNotConfirmed, steps.chargedNotConfirmed)
	row("confirmed but not charged", plain.confirmedNotCharged, steps.confirmedNotCharged)
	row("stock still reserved", plain.stillReserved, steps.stillReserved)
	row("charged twice", plain.chargedTwice, steps.chargedTwice)
	row("receipts lost", plain.receiptsLost, steps.receiptsLost)
	row("receipts sent twice", plain.receiptsTwice, steps.receiptsTwice)
	return table.Flush()
}

func judge(plain, steps tally) error {
	switch {
	case steps.damage != damage{}:
		return errors.New("the steps have left the books wrong")
	case plain.chargedNotConfirmed == 0 || plain.receiptsLost == 0 || steps.repeats == 0:
		return errors.New("the kills did too little harm to show anything")
	}
	return nil
}
