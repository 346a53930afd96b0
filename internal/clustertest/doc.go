// Package clustertest tests the stores on more than one database server, or
// behind a pooler. The tests that start servers need the build tag "cluster":
// run make test-cluster.
package clustertest
