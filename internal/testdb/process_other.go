//go:build !unix

package testdb

import (
	"fmt"
	"os"
	"syscall"
)

func detached() *syscall.SysProcAttr     { return nil }
func unprivileged() *syscall.SysProcAttr { return nil }

func handOver(dir string) error {
	_ = os.Remove(dir)
	return fmt.Errorf("throwaway servers need Unix, so they count as %w: set the DSN variable", ErrNotInstalled)
}
