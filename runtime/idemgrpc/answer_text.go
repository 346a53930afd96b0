package idemgrpc

// This file lets an operator read and type a method's results, in protobuf's JSON form. See package idemadmin.

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/runtime/internal/reply"
)

func (c codec) ParseAnswer(text []byte) (reply.Reply, error) {
	result := c.result.New().Interface()
	if err := protojson.Unmarshal(text, result); err != nil {
		return reply.Reply{}, err
	}
	body, err := proto.Marshal(result)
	return reply.Reply{Kind: reply.Success, Body: body}, err
}

func (c codec) FormatAnswer(answer reply.Reply) []byte {
	result, err := decode(c.result, answer.Body)
	if err != nil || answer.Failed() {
		return nil
	}
	text, _ := protojson.MarshalOptions{AllowPartial: true}.Marshal(result) // Without a text, the page shows the bytes.
	return text
}

func (c codec) ExampleAnswer() []byte {
	text, _ := protojson.MarshalOptions{AllowPartial: true, EmitUnpopulated: true}.Marshal(c.result.New().Interface())
	return text
}
