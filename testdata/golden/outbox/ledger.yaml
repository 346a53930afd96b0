version: 1
package: outbox
types:
  Entry:
    fields: {entry_id: string, amount: int64}
services:
  Ledger:
    outbox: true
    methods:
      Post: {request: Entry, response: int64, dedupe: {key: entry_id}}
      Close:
