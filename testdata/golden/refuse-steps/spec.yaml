version: 1
package: refuse
services:
  Spec:
    methods:
      Unit: {dedupe: {mode: steps, recover_for: 12}}
