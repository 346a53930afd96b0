package dotted

type Dot struct{ Sum int }
