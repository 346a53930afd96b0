package jsonwire

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestSurrogatesAreRefusedExactlyWhenDecodingWouldReplaceThem(t *testing.T) {
	pieces := []string{`\ud83d`, `\uD83D`, `\ude00`, `\udbff`, `\udc00`, `\ud7ff`, `\ue000`, `\u005c`, `\\`, `\"`, `\n`, `ud83d`, `a`, `😀`}
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 5000
	for range rounds {
		text := `"`
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		text += `"`
		var decoded string
		if err := json.Unmarshal([]byte(text), &decoded); err != nil {
			t.Fatal(text, err)
		}
		err := CheckSurrogates([]byte(text))
		if (err != nil) != strings.Contains(decoded, "\ufffd") {
			t.Fatalf("%s decodes to %+q, and the check says %v", text, decoded, err)
		}
		if err != nil {
			refused++
		}
		for end := range text {
			_ = CheckSurrogates([]byte(text[:end])) // JSON that is cut short must not make it panic
		}
	}
	if refused == 0 || refused == rounds {
		t.Errorf("%d of %d were refused", refused, rounds)
	}
}
