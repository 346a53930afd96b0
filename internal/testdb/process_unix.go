//go:build unix

package testdb

import (
	"os"
	"syscall"
)

// nobody runs the servers in place of root, whom PostgreSQL and PgBouncer refuse.
const nobody = 65534

// detached keeps a process clear of the terminal's Ctrl-C.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func unprivileged() *syscall.SysProcAttr {
	attributes := detached()
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}

func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}
