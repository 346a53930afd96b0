package idem

// A Codec turns a method's values into bytes, for adapters that don't use JSON.
// It neither keeps nor modifies the slices that it is given to decode.
type Codec[Req, Res any] interface {
	// Name is stored with each reply. No other codec will be asked to decode it.
	Name() string

	EncodeRequest(req Req) ([]byte, error)
	DecodeRequest(data []byte) (Req, error)
	EncodeResult(res Res) ([]byte, error)
	DecodeResult(data []byte) (Res, error)

	// AppendCanonical appends bytes that are equal for two requests exactly when
	// their arguments are. A hash of them is stored, so they must never change.
	AppendCanonical(dst []byte, req Req) ([]byte, error)
}
