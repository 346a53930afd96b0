version: "2"
linters:
  enable: [idemvet]
  settings:
    custom:
      idemvet: {type: module}
