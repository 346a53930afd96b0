package idemgrpc

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/keyheader"
)

// A Server deduplicates the calls of a [grpc.Server]. It is safe for concurrent use.
type Server struct {
	methods methodTable
	server  *idem.Server
}

// NewServer returns a server for the methods, as [idem.NewServer] does for
// generated code. It refuses a name that matches nothing.
func NewServer(store idem.Store, scope idem.Scope, methods []Method, opts ...idem.ServerOption) (*Server, error) {
	table, err := newMethodTable(methods)
	if err != nil {
		return nil, err
	}
	var handlers []idem.Handler
	for _, m := range table {
		handlers = append(handlers, m.Handler(runHandler))
	}
	server, err := idem.NewServer(store, scope, handlers, opts...)
	if err != nil {
		return nil, err
	}
	return &Server{table, server}, nil
}

// IdemServer returns the server that runs the calls, whose [idem.Server.Drain] completes a shutdown.
func (s *Server) IdemServer() *idem.Server { return s.server }

// Intercept is a [grpc.UnaryServerInterceptor]. Chain it last: the scope needs
// authentication to have run, and a replay skips all that comes after.
func (s *Server) Intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	m := s.methods[info.FullMethod]
	if m == nil {
		return handler(ctx, req)
	}
	message, ok := req.(proto.Message)
	if !ok {
		return nil, status.Errorf(codes.Internal, "idemgrpc: the request is a %T, not a protobuf message", req)
	}
	body, err := m.Codec.EncodeRequest(message)
	if err != nil {
		return answer(ctx, m, idem.Response{Problem: explain(idem.ErrBadRequest, err.Error())})
	}
	call := &serverCall{handler: handler}
	response := s.serve(context.WithValue(ctx, serverCallKey{}, call), m, message, idem.Request{Op: idem.OpCall, Body: body})

	// Existing callers rely on the errors of reads, and on any status that a handler
	// chose. But they take a final one for the truth, so that must come from a record.
	transient := call.err != nil && response.Problem != nil && response.Problem.Is(idem.ErrInternal)
	own := ownStatus(call.err)
	if transient && (m.Dedupe.Mode == idem.ModeNone || own != nil && meaningOf(own.Code()).finalCode == "") {
		_ = grpc.SetTrailer(ctx, metadata.Pairs(trailerOutcome, idem.Unknown.String())) // a caller that has gone will ask again
		return nil, call.err
	}
	return answer(ctx, m, response)
}

// RegisterQueries lets clients call [Client.Lookup] and [Client.Resolve]. For
// "/package.Service/Method" it adds "/package.Service.Method/Lookup" and
// "/package.Service.Method/Resolve", which pass the server's interceptors.
func (s *Server) RegisterQueries(registrar grpc.ServiceRegistrar) {
	for _, m := range s.methods {
		if m.Dedupe.Mode == idem.ModeNone {
			continue
		}
		service := grpc.ServiceDesc{ServiceName: queryService(m.Service, m.Name), HandlerType: (*any)(nil)}
		for op, name := range queryMethods {
			service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: name, Handler: s.queryHandler(m, op)})
		}
		registrar.RegisterService(&service, s)
	}
}

func (s *Server) queryHandler(m *method, op idem.Op) grpc.MethodHandler {
	info := &grpc.UnaryServerInfo{Server: s, FullMethod: queryRoute(m.Service, m.Name, op)}
	return func(_ any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		since := new(timestamppb.Timestamp)
		if err := decode(since); err != nil {
			return nil, err
		}
		query := idem.Request{Op: op}
		if proto.Size(since) > 0 {
			query.Since = since.AsTime()
		}
		handler := func(ctx context.Context, _ any) (any, error) { return answer(ctx, m, s.serve(ctx, m, since, query)) }
		if interceptor == nil {
			return handler(ctx, since)
		}
		return interceptor(ctx, since, info, handler)
	}
}

func (s *Server) serve(ctx context.Context, m *method, message proto.Message, req idem.Request) idem.Response {
	md, _ := metadata.FromIncomingContext(ctx) // a copy
	key, merged, problem := readKey(md, message)
	if problem != nil && m.Dedupe.Mode != idem.ModeNone {
		return idem.Response{Problem: problem}
	}
	// Handlers often forward their metadata, and their calls must not inherit the key.
	md.Delete(MetadataKey)
	md.Delete(metadataExactKey)
	req.Service, req.Method, req.Key, req.Header = m.Service, m.Name, key, md
	ctx = keyheader.WithNote(ctx, keyheader.Note{Merged: merged})
	response, _ := s.server.RoundTrip(metadata.NewIncomingContext(ctx, md), req)
	return response
}

func answer(ctx context.Context, m *method, response idem.Response) (any, error) {
	_ = grpc.SetTrailer(ctx, trailerOf(response)) // a caller that has gone will ask again
	if response.Problem != nil {
		return nil, statusOf(response.Problem).Err()
	}
	result, err := m.Codec.DecodeResult(response.Body)
	if err != nil {
		return nil, status.Errorf(codes.Internal, "idemgrpc: the recorded reply can't be decoded: %v", err)
	}
	return result, nil
}

// A serverCall takes gRPC's handler, which differs for each call, through the
// state machine, and brings back how its last run ended.
type serverCall struct {
	handler grpc.UnaryHandler
	err     error
}

type serverCallKey struct{}

func runHandler(ctx context.Context, req proto.Message) (proto.Message, error) {
	call := ctx.Value(serverCallKey{}).(*serverCall)
	call.err = nil // in case this run panics
	if stream := grpc.ServerTransportStreamFromContext(ctx); stream != nil {
		ctx = grpc.NewContextWithServerTransportStream(ctx, handlerStream{stream})
	}
	res, err := call.handler(ctx, req)
	if err == nil {
		message, ok := res.(proto.Message)
		if !ok {
			return nil, fmt.Errorf("the reply is a %T, not a protobuf message", res)
		}
		return message, nil
	}
	call.err = err
	if own := ownStatus(err); meaningOf(own.Code()).finalCode != "" {
		return nil, problemOf(own)
	}
	return nil, err
}

// A handlerStream keeps a handler that forwards another service's trailers from
// saying that this call's answer is recorded.
type handlerStream struct{ grpc.ServerTransportStream }

func (s handlerStream) SetTrailer(trailer metadata.MD) error {
	trailer = trailer.Copy()
	for _, name := range []string{TrailerReplayed, trailerCode, trailerOutcome, trailerRecorded, trailerInDoubt} {
		trailer.Delete(name)
	}
	return s.ServerTransportStream.SetTrailer(trailer)
}

// ownStatus returns the status that err itself is, or nil. One that it wraps, or
// that a deduplicated call gave, is another service's answer to another question.
func ownStatus(err error) *status.Status {
	if own, ok := err.(interface{ GRPCStatus() *status.Status }); ok {
		if _, downstream := own.(*clientError); !downstream && idem.KeyOf(err) == "" {
			return own.GRPCStatus()
		}
	}
	return nil
}
