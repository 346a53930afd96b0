version: 1
package: refuse
types:
  ClashAnswers:
services:
  Unclear: {outbox: yes, methods: {Do: }}
  Named: {outbox: {name: mails}, methods: {Do: }}
  Clash: {outbox: true, methods: {Do: }}
  Reads: {outbox: true, methods: {Do: {dedupe: {mode: none}}}}
  OnAMethod: {methods: {Do: {outbox: true}}}
