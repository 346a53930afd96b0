package refuse

import "context"

type BankClient struct{}

func NewBankServer() {}

//idem:service
type Bank interface {
	Pay(ctx context.Context) error
	LookupPay(ctx context.Context) error
	IdemServer(ctx context.Context) error
}

//idem:service name=Bank
type Second interface {
	reads
	writes
}

type reads interface {
	//idem:dedupe mode=none
	Get(ctx context.Context) error
}

type writes interface {
	Get(ctx context.Context) error
}
