package calls

import (
	"context"
	"net/http"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
)

type fake struct{}

func (fake) Pay(context.Context, api.Order) (string, error) {
	_, err := http.Post("https://provider.example/charges", "", nil)
	return "", err
}
