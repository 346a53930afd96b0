// Package installtest installs the command as a user would, and builds and runs
// the projects that idemgen init writes.
package installtest
