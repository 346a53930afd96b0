package store

type Shelf int
