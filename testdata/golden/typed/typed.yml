# A spec as people type it.
---
version: 1
package: typed

x-defaults:
  slow: &slow {attempts: 9, attempt_timeout: 30s}
  audited: &audited
    trace-id: {type: string, fingerprint: False}
    note: string

types:
  country:
    enum: [NO, 007, true, null, 1.50, en-GB, Österreich, 日本, 'say "hi"']
  3d_point:
    fields: {x: float32, y: float64, 2nd: uint64}
  empty:
  visa-request:
    doc: |
      */ This is not the end of a comment.
      go:generate echo not a directive
      //go:build ignore
      +build ignore
      //idem:service

      Text in any script: Привет, مرحبا, नमस्ते.
    fields:
      <<: *audited
      note: optional<string> # overrides the merged one
      type: country
      func: list< map<optional<3d_point>> >
      名前: {type: string, doc: "one\rtwo\u2028three\0 \uFEFF"}
      photo: bytes
      stay: duration
      at: time
      next: optional<visa-request>
      owner: owner
  owner:
    fields: {user_id: uint32}

services:
  visa_office:
    retry: *slow
    errors:
      not-found: &missing {status: 404}
      ErrClosed: {message: "closed: \"100%\" `sure`\nreally", code: office.closed, doc: ErrClosed is for weekends.}
      404:
    methods:
      apply-for-visa:
        request: visa-request
        response: visa-request
        retry: {<<: *slow, attempts: 2}
      renew: {request: VisaRequest, dedupe: {key: owner.user_id, ttl: forever}}
      select:
      countries: {request: empty, response: list<country>, dedupe: {mode: none}}
  archive:
    errors: {not-found: *missing}
    methods: {ping: {}}
