version: 1
package: bank
types:
  Order:
    fields:
      parent: *Order
