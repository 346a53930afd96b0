package reply

// A RefusalTranslator is a codec whose transport has errors of its own, as gRPC has
// statuses. A server passes it the error of a check, which may be one of those.
type RefusalTranslator interface {
	// TranslateRefusal returns the idem.Problem that stands for err, or else err.
	TranslateRefusal(err error) error
}
