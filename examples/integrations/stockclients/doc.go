// Package stockclients tests the middleware with clients that know nothing of idemgen:
// Stripe's SDK and go-retryablehttp. They call only a server that the test starts on loopback.
package stockclients
