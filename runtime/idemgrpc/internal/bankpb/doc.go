// Package bankpb is ordinary protoc output, for idemgrpc's tests and examples.
// After a change to a .proto file, run in this folder:
//
//	protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative *.proto
package bankpb
