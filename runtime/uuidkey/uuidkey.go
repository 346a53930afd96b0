// Package uuidkey makes keys that are UUIDs, for [idem.WithKeySource].
//
// Servers read no time from a UUID, not even from version 7. So such a key is
// new again after its method's ttl, and resolving it needs [idem.Since].
package uuidkey

import (
	"context"

	"github.com/google/uuid"

	"github.com/idemgen/idemgen/runtime/idem"
)

// V4 returns a source of random UUIDs.
func V4() idem.KeySource { return source(uuid.NewRandom) }

// V7 returns a source of UUIDs that sort by time, which keeps an index compact.
func V7() idem.KeySource { return source(uuid.NewV7) }

func source(newUUID func() (uuid.UUID, error)) idem.KeySource {
	return idem.KeySourceFunc(func(context.Context) (string, error) {
		id, err := newUUID()
		if err != nil {
			return "", err
		}
		return id.String(), nil
	})
}
