package redisstore_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"}) // or redis.NewClusterClient
	store := redisstore.New(client, redisstore.WithPrefix("mailer"), redisstore.WithTimeout(2*time.Second))

	// Generated code declares the method, and has a constructor that takes the store.
	send := &idem.Method[string, string]{Service: "Mailer", Name: "Send", Dedupe: idem.Dedupe{Mode: idem.ModeLease}}
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{
		send.Handler(func(_ context.Context, to string) (string, error) { return "sent to " + to, nil }),
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Println(send.Call(idem.ContextWithKey(context.Background(), "welcome-42"), server, "customer 42"))
}
