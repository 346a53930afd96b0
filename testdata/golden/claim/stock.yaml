version: 1
package: claim
services:
  Stock:
    methods:
      Take: {response: int, dedupe: {claim: last}}
      Put:
