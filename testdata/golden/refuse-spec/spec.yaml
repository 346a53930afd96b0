version: 1
package: go-bank
servces: {}
types:
  Color: {enum: [dark-red, dark_red, "", [a]]}
  Both: {enum: [a], fields: {}}
  time: {}
  Node:
    feilds: {}
    fields:
      self: Node
      user_id: string
      userID: string
      user_id: int
      a,b: string
      $: string
      untyped:
      at: time.Time
      index: map[string]int
      pairs: map<string, int>
      nested: optional<optional<int>>
      color: Colour
      list: [string]
      trace: {type: string, fingerprint: no}
  node: {}
  BankClient: {}
services:
  Bank:
    retry: {attempts: 1.5, backoff: 100, deadlin: 1m}
    errors:
      Internal: {status: 402.5}
    methods:
      get_balance: {request: string}
      get-balance:
      Pay: {request: Node, dedupe: {key: userid, isolation: [a]}}
      Read: {dedupe: none}
  Idle: {}
  Reads:
    dedupe: {mode: none}
    methods:
      Empty: {dedupe: {}}
      Blank: {dedupe: }
      Malformed: {dedupe: tx}
      Absent: {retry: {}}
  Writes:
    dedupe: {}
    methods:
      Empty: {dedupe: {}}
      Read: {dedupe: {mode: none}}
