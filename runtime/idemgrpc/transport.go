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

	// last is the status of the latest attempt. If idem.WithResolve follows the call
	// up, only a recorded answer replaces the call's status, as it does its error.
	last   *status.Status
	called bool // an attempt has been a call, not a query
}

func (c *clientCall) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	var (
		trailer  metadata.MD
		finished bool // these options reached gRPC, so an untouched peer means something

		// gRPC overwrites the peer once there is a stream. Nil would not do as the mark
		// of an untouched one, because a connection may have no remote address.
		noStream net.Addr = new(net.TCPAddr)
		server            = peer.Peer{Addr: noStream}
	)
	err := c.invoke(outgoingContext(ctx, req), req, []grpc.CallOption{
		grpc.Trailer(&trailer), grpc.Peer(&server), grpc.OnFinish(func(error) { finished = true }),
		// With nothing buffered, gRPC can't resend by itself. Its retries would multiply
		// these, and the last could find no connection after the first was delivered.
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
	md, ok := metadata.FromOutgoingContext(ctx) // a copy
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
