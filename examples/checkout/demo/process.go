package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
)

// A supervisor keeps one server process running, and replaces it after each kill.
type supervisor struct {
	environment []string

	mu      sync.Mutex
	process *exec.Cmd
	url     string
	kills   int
	spared  bool  // It is set once the callers have finished.
	err     error // It says why a server did not start.
}

// start needs mu, unless nothing else is using the supervisor yet.
func (s *supervisor) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	process := exec.Command(self)
	process.Env, process.Stderr = append(os.Environ(), s.environment...), os.Stderr
	stdout, outErr := process.StdoutPipe()
	_, inErr := process.StdinPipe() // The server ends when this closes, however the demo ends.
	if err := errors.Join(outErr, inErr, process.Start()); err != nil {
		return err
	}
	s.process = process
	if _, err := fmt.Fscanln(stdout, &s.url); err != nil {
		return fmt.Errorf("the server did not start: %w", err)
	}
	return nil
}

// stop kills the server, with SIGKILL on Unix.
func (s *supervisor) stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
}

// killAndReplace reports whether it did, which it does until spare is called.
func (s *supervisor) killAndReplace() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spared || s.err != nil {
		return false
	}
	s.stop()
	s.kills++
	s.err = s.start()
	return true
}

// spare ends the kills, and says how many there were.
func (s *supervisor) spare() (kills int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spared = true
	return s.kills, s.err
}

// address waits while the server is being replaced, as a load balancer would.
func (s *supervisor) address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.url
}
