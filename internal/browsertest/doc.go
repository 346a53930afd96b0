// Package browsertest uses the operator's page in headless Chromium.
package browsertest
