package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
)

// A cpuMeter divides the machine's CPU time during a trial between this process
// and all others, which on a quiet machine are the database.
type cpuMeter struct{ own, others series }

// watch returns run, recording the microseconds that each call takes.
func (m *cpuMeter) watch(run trial) trial {
	return func() float64 {
		start, own, all := time.Now(), ownCPU(), machineCPU()
		rate := run()
		own, all = ownCPU()-own, machineCPU()-all
		calls := rate * time.Since(start).Seconds()
		m.own, m.others = append(m.own, 1e6*own/calls), append(m.others, 1e6*max(all-own, 0)/calls)
		return rate
	}
}

func (m *cpuMeter) String() string {
	return fmt.Sprintf("%.0f + %.0f", m.own.median(), m.others.median())
}

func ownCPU() (seconds float64) {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func machineCPU() (seconds float64) {
	times := must(cpu.Times(false))[0]
	return times.User + times.Nice + times.System + times.Irq + times.Softirq
}
