package idemgrpc

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idemgen/idemgen/runtime/idem"
)

// A clientCall is the [idem.Transport] of one call, since gRPC's invoker differs for each.
type clientCall struct {
	// invoke makes one attempt. It decodes the result straight into the caller's
	// message, so the transport's responses have no body.
	invoke func(ctx context.Context, req idem.Request, opts []grpc.CallOption) error

	// last is the status that the caller gets, which is usually that of the latest attempt.
	// The Resolve of idem.WithResolve replaces it only with a recorded answer.
	last *status.Status

	// called is set once an attempt has been the call itself, and not a Lookup or a Resolve.
	called bool
}

func (c *clientCall) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	var (
		trailer  metadata.MD
		finished bool // It shows that gRPC got the options below, which an interceptor might drop.

		// gRPC overwrites the peer once it has opened a stream. So if the peer still has the address
		// noStream afterwards, nothing was sent. Nil can't serve as that mark, because a real
		// connection may have no remote address.
		noStream net.Addr = new(net.TCPAddr)
		server            = peer.Peer{Addr: noStream}
	)
	err := c.invoke(outgoingContext(ctx, req), req, []grpc.CallOption{
		grpc.Trailer(&trailer), grpc.Peer(&server), grpc.OnFinish(func(error) { finished = true }),
		// Without a buffer, gRPC can't retry by itself. Its retries would multiply the client's.
		// Worse, if its last try found no connection, a request that had been delivered would look unsent.
		grpc.MaxRetryRPCBufferSize(0),
	})
	answer := status.Convert(err)
	response := responseOf(answer, trailer)
	if req.Op == idem.OpCall || !c.called || response.Problem != nil && response.Problem.Recorded {
		c.last = answer
	}
	c.called = c.called || req.Op == idem.OpCall

	code := answer.Code()
	switch {
	case err != nil && finished && server.Addr == noStream && code != codes.Unauthenticated:
		// Refused credentials are left to responseOf, which doesn't have them retried.
		return idem.Response{}, fmt.Errorf("%w: %w", idem.ErrNotSent, err)
	case (code == codes.Canceled || code == codes.DeadlineExceeded) && ctx.Err() != nil:
		return idem.Response{}, fmt.Errorf("no answer: %w", ctx.Err())
	}
	return response, nil
}

func outgoingContext(ctx context.Context, req idem.Request) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx) // This is a copy, which may be changed.
	if !ok {
		md = metadata.MD{}
	}
	for name, values := range req.Header {
		md.Set(name, values...)
	}
	if req.Key != "" {
		writeKey(md, req.Key)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// sinceMessage is the request of a Lookup or Resolve. It is empty if no time is known.
func sinceMessage(since time.Time) *timestamppb.Timestamp {
	if since.IsZero() {
		return new(timestamppb.Timestamp)
	}
	return timestamppb.New(since)
}
