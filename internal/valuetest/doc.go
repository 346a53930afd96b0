// Package valuetest tries the generator and idemtest.Check on the types of real libraries.
package valuetest
