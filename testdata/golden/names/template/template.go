package template

type Name string
