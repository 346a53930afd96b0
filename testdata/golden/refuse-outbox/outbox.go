package refuse

import "context"

//idem:service
//idem:outbox name=mails
//idem:outbox
type Twice interface {
	//idem:outbox
	OnAMethod(context.Context) error
}

//idem:outbox
type NoService interface {
	Do(context.Context) error
}

//idem:service
//idem:outbox
//idem:dedupe mode=none
type NothingToQueue interface {
	Do(context.Context) error
}

//idem:service
//idem:outbox
type Taken interface {
	Do(context.Context) error
}

type (
	TakenOutbox  struct{}
	TakenAnswers struct{}
)

func NewTakenOutbox() {}

// Without the directive, the names of an outbox are the user's.
//
//idem:service
type Free interface {
	Do(context.Context) error
}

type FreeOutbox struct{}
