package api

import "github.com/idemgen/idemgen/testdata/golden/shapes/api/internal/secret"

type Token = secret.Token
