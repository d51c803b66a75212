// Package agones has the wire format of Agones's SDK and allocator: the protobuf messages, their
// JSON, and their errors. It runs in a member's allocator, and in the supervisor of a server.
// After a change to a .proto file, run make proto.
//
// The messages share a package with code that imports net, so that a supervisor without the SDK
// does not initialize them.
package agones

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// MaxMessageBytes bounds a request, as protobuf or as JSON.
const MaxMessageBytes = 1 << 20

// GRPCOptions are for every gRPC handler. Answers are not compressed, as a compressor takes more memory than any of them.
func GRPCOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(MaxMessageBytes), connect.WithCompressMinBytes(MaxMessageBytes))
}

// Errorf returns an error that reaches the caller with a gRPC code.
func Errorf(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// ReadBody returns the body of a REST request. An empty one stands for {}.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := func() error {
		return Errorf(connect.CodeInvalidArgument, "the body is over the limit of %d bytes", MaxMessageBytes)
	}
	if r.ContentLength > MaxMessageBytes {
		return nil, tooLarge()
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxMessageBytes))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, tooLarge()
	} else if err != nil {
		return nil, Errorf(connect.CodeInvalidArgument, "cannot read the body: %v", err)
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return []byte("{}"), nil
	}
	return body, nil
}

// Unmarshal reads JSON, and ignores unknown fields. It ignores unknown names of enums too: see [FoldEnums].
func Unmarshal(body []byte, into proto.Message) error {
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, into); err != nil {
		return notItsJSON(err)
	}
	return nil
}

func notItsJSON(err error) error {
	return Errorf(connect.CodeInvalidArgument, "the body is not the JSON of this call: %.300v", err)
}

// Marshal returns the JSON of a message on one line, with its zero values, and names as the .proto files spell them.
func Marshal(message proto.Message) (json.RawMessage, error) {
	spaced, err := protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	// protojson adds spaces that differ from one build to the next.
	var compact bytes.Buffer
	err = json.Compact(&compact, spaced)
	return compact.Bytes(), err
}

// Answer ends a REST request with a message, or with err if that is set.
func Answer(w http.ResponseWriter, message proto.Message, err error) {
	var body []byte
	if err == nil {
		body, err = Marshal(message)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err != nil {
		refusal := restError{Code: int(connect.CodeOf(err)), Message: err.Error(), Details: []struct{}{}}
		if coded, ok := errors.AsType[*connect.Error](err); ok {
			refusal.Message = coded.Message()
		}
		body, _ = json.Marshal(refusal) // its types cannot fail
		w.WriteHeader(statusOf(connect.CodeOf(err)))
	}
	_, _ = w.Write(body) // the caller has gone
}

type restError struct {
	Code    int        `json:"code"`
	Message string     `json:"message"`
	Details []struct{} `json:"details"`
}

func statusOf(code connect.Code) int {
	switch code {
	case connect.CodeInvalidArgument:
		return http.StatusBadRequest
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeResourceExhausted:
		return http.StatusTooManyRequests
	case connect.CodeUnimplemented:
		return http.StatusNotImplemented
	case connect.CodeUnavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// IsGRPC tells a gRPC request from a REST one.
func IsGRPC(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// Refuse ends a request with an error, in the request's own protocol.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	if IsGRPC(r) {
		_ = connect.NewErrorWriter().Write(w, r, err) // the caller has gone
	} else {
		Answer(w, nil, err)
	}
}

// NoSuchCall answers a request that matches no route.
func NoSuchCall(w http.ResponseWriter, r *http.Request) {
	code := connect.CodeNotFound
	if IsGRPC(r) {
		code = connect.CodeUnimplemented
	}
	Refuse(w, r, Errorf(code, "there is no call %.20s %.200q here", r.Method, r.URL.Path))
}

// Protocols are HTTP/1.1 for REST, and HTTP/2 with or without TLS for gRPC.
func Protocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}
