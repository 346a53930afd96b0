// Package jsoncodec is the codec of generated methods.
package jsoncodec

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/internal/fingerprint"
	"github.com/idemgen/idemgen/runtime/internal/jsonwire"
)

// Codec is an idem.Codec.
type Codec[Req, Res any] struct {
	Strict bool // refuse unknown members in requests
}

// Name is stored with each reply.
func (Codec[Req, Res]) Name() string { return "json" }

// EncodeRequest refuses a request that would arrive changed.
func (c Codec[Req, Res]) EncodeRequest(req Req) ([]byte, error) {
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

// DecodeRequest takes an empty body for no arguments, and null only for a pointer.
func (c Codec[Req, Res]) DecodeRequest(data []byte) (req Req, err error) {
	text := jsonwire.Trim(data)
	if t := reflect.TypeFor[Req](); t.Kind() == reflect.Struct {
		switch {
		case len(text) == 0 && t.NumField() == 0:
			return req, nil
		case string(text) == "null" && t.NumField() > 0 && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
			return req, errors.New("the body is null, not an object")
		}
	}
	if c.Strict {
		err = jsonwire.DecodeStrictly(text, &req)
	} else {
		err = jsonwire.Decode(text, &req)
	}
	return req, err
}

// EncodeResult replaces invalid UTF-8, which no caller could decode. encoding/json
// does that in strings, but not in what a marshaler gives it.
func (Codec[Req, Res]) EncodeResult(res Res) ([]byte, error) {
	data, err := json.Marshal(&res)
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte(`\ufffd`))
	}
	return data, err
}

// DecodeResult decodes a result.
func (Codec[Req, Res]) DecodeResult(data []byte) (res Res, err error) {
	err = jsonwire.Decode(data, &res)
	return res, err
}

// AppendCanonical appends the form that package fingerprint specifies.
func (Codec[Req, Res]) AppendCanonical(dst []byte, req Req) ([]byte, error) {
	return fingerprint.AppendForm(dst, &req)
}
