package reply

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var samples = []Reply{
	{Kind: Success, Codec: "json", Body: []byte(`{"id":"a"}`)},
	{Kind: Success, Codec: "proto"},
	{Kind: Failure, Codec: "json", Status: 402, Code: "funds", Detail: "nøt \x00\xff enough", Body: []byte(`{}`)},
	{Kind: FailureInDoubt, Codec: "json", Status: 400, Code: "c", Detail: strings.Repeat("long ", 60)},
	{Kind: Aborted},
	{Kind: Erased},
}

func TestRoundTrip(t *testing.T) {
	for _, want := range samples {
		if got, err := Decode(want.Encode()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestEveryCutAndFlippedBitIsAnError(t *testing.T) {
	for _, sample := range samples {
		data := sample.Encode()
		for i := range data {
			if got, err := Decode(data[:i]); err == nil {
				t.Errorf("%d bytes of %q give %+v", i, data, got)
			}
			for bit := range 8 {
				flipped := slices.Clone(data)
				flipped[i] ^= 1 << bit
				if got, err := Decode(flipped); err == nil {
					t.Errorf("%q gives %+v", flipped, got)
				}
			}
		}
	}
}

// The checksum is added, so that the fuzzer gets past it.
func FuzzDecode(f *testing.F) {
	for _, sample := range samples {
		data := sample.Encode()
		f.Add(data[:len(data)-crc32.Size])
	}
	f.Add([]byte("\x01\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Decode(binary.BigEndian.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli)))
		if err != nil {
			return
		}
		if again, err := Decode(first.Encode()); err != nil || !reflect.DeepEqual(first, again) {
			t.Errorf("%+v becomes %+v, %v", first, again, err)
		}
	})
}
