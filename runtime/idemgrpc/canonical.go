package idemgrpc

// The canonical form is hashed and stored, so it must never change. That rules out
// proto.Marshal, whose bytes may differ between versions even when deterministic.
//
// It is a protobuf encoding with every freedom taken away: fields in order of their
// numbers, repeated numbers packed, map entries with both key and value and in order
// of their bytes, and the value of an Any of a known type in this form too. Unknown
// fields take their place by number, as they came. So a server that lacks a new
// scalar field still agrees with one that has it.

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// maxDepth bounds the copying, which each level of nesting repeats.
const maxDepth = 100

type encodedField struct {
	number protowire.Number
	bytes  []byte
}

func appendMessage(dst []byte, message protoreflect.Message, omitted protoreflect.FieldDescriptor, depth int) ([]byte, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("messages are nested more than %d deep", maxDepth)
	}
	message, err := canonicalAny(message, depth)
	if err != nil {
		return nil, err
	}
	var fields []encodedField
	for field, value := range message.Range {
		if field == omitted {
			continue
		}
		encoded, err := encodeField(field, value, depth)
		if err != nil {
			return nil, err
		}
		fields = append(fields, encodedField{field.Number(), encoded})
	}
	for unknown := message.GetUnknown(); len(unknown) > 0; {
		number, _, size := protowire.ConsumeField(unknown)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		fields, unknown = append(fields, encodedField{number, unknown[:size]}), unknown[size:]
	}
	slices.SortStableFunc(fields, func(a, b encodedField) int { return cmp.Compare(a.number, b.number) })
	for _, field := range fields {
		dst = append(dst, field.bytes...)
	}
	return dst, nil
}

// canonicalAny returns message, or for an Any that can be opened, its canonical twin.
func canonicalAny(message protoreflect.Message, depth int) (protoreflect.Message, error) {
	if packed, ok := message.Interface().(*anypb.Any); ok {
		if content, err := packed.UnmarshalNew(); err == nil {
			value, err := appendMessage(nil, content.ProtoReflect(), nil, depth+1)
			return (&anypb.Any{TypeUrl: packed.GetTypeUrl(), Value: value}).ProtoReflect(), err
		}
	}
	return message, nil
}

func encodeField(field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) ([]byte, error) {
	switch {
	case field.IsMap():
		return encodeMap(field, value.Map(), depth)
	case field.IsList():
		return encodeList(field, value.List(), depth)
	}
	return appendValue(nil, field, value, depth)
}

func encodeMap(field protoreflect.FieldDescriptor, values protoreflect.Map, depth int) (encoded []byte, err error) {
	entries := make([][]byte, 0, values.Len())
	for key, value := range values.Range {
		entry, _ := appendValue(nil, field.MapKey(), key.Value(), depth) // only a message can fail
		if entry, err = appendValue(entry, field.MapValue(), value, depth); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, bytes.Compare)
	for _, entry := range entries {
		encoded = appendDelimited(encoded, field, entry)
	}
	return encoded, nil
}

func encodeList(field protoreflect.FieldDescriptor, list protoreflect.List, depth int) (encoded []byte, err error) {
	_, packed := numberTypes[field.Kind()]
	for i := range list.Len() {
		if packed {
			encoded = appendNumber(encoded, field.Kind(), list.Get(i))
		} else if encoded, err = appendValue(encoded, field, list.Get(i), depth); err != nil {
			return nil, err
		}
	}
	if packed {
		return appendDelimited(nil, field, encoded), nil
	}
	return encoded, nil
}

// appendValue appends one value with its tag.
func appendValue(dst []byte, field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) ([]byte, error) {
	switch field.Kind() {
	case protoreflect.StringKind:
		return appendDelimited(dst, field, []byte(value.String())), nil
	case protoreflect.BytesKind:
		return appendDelimited(dst, field, value.Bytes()), nil
	case protoreflect.MessageKind:
		content, err := appendMessage(nil, value.Message(), nil, depth+1)
		return appendDelimited(dst, field, content), err
	case protoreflect.GroupKind:
		dst, err := appendMessage(protowire.AppendTag(dst, field.Number(), protowire.StartGroupType), value.Message(), nil, depth+1)
		return protowire.AppendTag(dst, field.Number(), protowire.EndGroupType), err
	}
	return appendNumber(protowire.AppendTag(dst, field.Number(), numberTypes[field.Kind()]), field.Kind(), value), nil
}

func appendDelimited(dst []byte, field protoreflect.FieldDescriptor, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, field.Number(), protowire.BytesType), content)
}

var numberTypes = map[protoreflect.Kind]protowire.Type{
	protoreflect.BoolKind: protowire.VarintType, protoreflect.EnumKind: protowire.VarintType,
	protoreflect.Int32Kind: protowire.VarintType, protoreflect.Int64Kind: protowire.VarintType,
	protoreflect.Uint32Kind: protowire.VarintType, protoreflect.Uint64Kind: protowire.VarintType,
	protoreflect.Sint32Kind: protowire.VarintType, protoreflect.Sint64Kind: protowire.VarintType,
	protoreflect.Fixed32Kind: protowire.Fixed32Type, protoreflect.Fixed64Kind: protowire.Fixed64Type,
	protoreflect.Sfixed32Kind: protowire.Fixed32Type, protoreflect.Sfixed64Kind: protowire.Fixed64Type,
	protoreflect.FloatKind: protowire.Fixed32Type, protoreflect.DoubleKind: protowire.Fixed64Type,
}

func appendNumber(dst []byte, kind protoreflect.Kind, value protoreflect.Value) []byte {
	var bits uint64
	switch kind {
	case protoreflect.BoolKind:
		bits = protowire.EncodeBool(value.Bool())
	case protoreflect.EnumKind:
		bits = uint64(value.Enum())
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		bits = protowire.EncodeZigZag(value.Int())
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		bits = value.Uint()
	case protoreflect.FloatKind:
		bits = uint64(math.Float32bits(float32(value.Float())))
	case protoreflect.DoubleKind:
		bits = math.Float64bits(value.Float())
	default:
		bits = uint64(value.Int())
	}
	switch numberTypes[kind] {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(dst, uint32(bits))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(dst, bits)
	}
	return protowire.AppendVarint(dst, bits)
}
