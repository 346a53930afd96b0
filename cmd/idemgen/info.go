package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/idemgen/idemgen/runtime/snowflake"
)

func printKey(_ context.Context, out console, args []string) error {
	operands, err := parse(flag.NewFlagSet("idemgen key", flag.ContinueOnError), out, args)
	if err != nil {
		return err
	}
	if len(operands) != 1 {
		return errors.New("key takes one key; run: idemgen key KEY")
	}
	// A key is usually pasted from a header or a log, with its quotes.
	id, ok := snowflake.ParseKey(strings.Trim(operands[0], "\" \t\r\n"))
	if !ok {
		return fmt.Errorf(`key %q carries no time; only one that is "sf-" and 19 digits, with or without a tag, does`, operands[0])
	}
	parts := id.Parts()
	out.printf("time        %s\ndatacenter  %d\nworker      %d\nsequence    %d\n",
		parts.Time.Format("2006-01-02T15:04:05.000Z07:00"), parts.Datacenter, parts.Worker, parts.Sequence)
	return nil
}

func printVersion(_ context.Context, out console, args []string) error {
	if len(args) > 0 {
		return errors.New("version takes no arguments; run: idemgen version")
	}
	var version string
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(info.Main.Replace, &info.Main).Version
	}
	out.printf("idemgen %s %s\n", cmp.Or(version, "(devel)"), runtime.Version())
	return nil
}
