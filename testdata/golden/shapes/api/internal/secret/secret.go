package secret

type Token struct{ Value string }
