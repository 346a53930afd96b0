version: 1
package: bank
types:
  Order:
    fields:
      tags: []string
      items: []*Item # tags: []string in a comment is no error
