package idem

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/fingerprint"
	"github.com/idemgen/idemgen/runtime/internal/jsonwire"
)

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

type jsonCodec[Req, Res any] struct {
	strict bool
}

func (jsonCodec[Req, Res]) Name() string { return "json" }

func (c jsonCodec[Req, Res]) EncodeRequest(req Req) ([]byte, error) {
	// Through a pointer, or marshalers with pointer receivers would be passed over.
	data, err := json.Marshal(&req)
	if err != nil || !bytes.Contains(data, []byte(`\ufffd`)) {
		return data, err
	}
	// That escape is what encoding/json puts in place of invalid UTF-8.
	received, err := c.DecodeRequest(data)
	before, beforeErr := c.AppendCanonical(nil, req)
	after, afterErr := c.AppendCanonical(nil, received)
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return nil, err
	}
	if !bytes.Equal(before, after) {
		return nil, errors.New("a string is not UTF-8, and JSON would change it; send bytes as []byte")
	}
	return data, nil
}

func (c jsonCodec[Req, Res]) DecodeRequest(data []byte) (req Req, err error) {
	text := jsonwire.Trim(data)
	if t := reflect.TypeFor[Req](); t.Kind() == reflect.Struct {
		switch {
		case len(text) == 0 && t.NumField() == 0:
			return req, nil
		case string(text) == "null" && t.NumField() > 0 && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
			return req, errors.New("the body is null, not an object")
		}
	}
	if c.strict {
		err = jsonwire.DecodeStrictly(text, &req)
	} else {
		err = jsonwire.Decode(text, &req)
	}
	return req, err
}

func (jsonCodec[Req, Res]) EncodeResult(res Res) ([]byte, error) { return json.Marshal(&res) }

func (jsonCodec[Req, Res]) DecodeResult(data []byte) (res Res, err error) {
	err = jsonwire.Decode(data, &res)
	return res, err
}

func (jsonCodec[Req, Res]) AppendCanonical(dst []byte, req Req) ([]byte, error) {
	return fingerprint.AppendForm(dst, &req)
}
