version: "2"
run:
  build-tags: [cluster]
linters:
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, godoclint, intrange, misspell, nilerr, nolintlint, revive, unconvert, usetesting, wastedassign]
  settings:
    errcheck:
      # A failure to close what was only read, or to print, leaves nothing to do.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*database/sql.Rows).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # These walk a tree of errors themselves, to stop at another service's answer.
      - path: runtime/idem/(outcome|declared|final_error)\.go
        linters: [errorlint]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
