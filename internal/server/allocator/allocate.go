package allocator

import (
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
)

func (s *Server) allocate(ctx context.Context, request *agones.AllocationRequest) (*agones.AllocationResponse, error) {
	m := s.member.Load()
	if m == nil {
		return nil, s.count(api.Errorf(api.ErrUnavailable, "this member is starting; nothing was claimed, so try again"))
	}
	server, err := m.sets.Allocate(ctx, claimOf(request))
	if err := s.count(err); err != nil {
		return nil, err
	}
	return answerOf(&server), nil
}

func (s *Server) allocateOverREST(w http.ResponseWriter, r *http.Request) {
	request := &agones.AllocationRequest{}
	var answer *agones.AllocationResponse
	body, err := agones.ReadBody(w, r)
	if err == nil {
		body, err = agones.FoldEnums(body, request.ProtoReflect().Descriptor())
	}
	if err == nil {
		err = agones.Unmarshal(body, request)
	}
	if err == nil {
		answer, err = s.allocate(r.Context(), request)
	} else {
		s.answered.WithLabelValues(connect.CodeOf(err).String()).Inc()
	}
	agones.Answer(w, answer, err)
}

// count counts an answer, and returns an error of the API with its gRPC code.
func (s *Server) count(err error) error {
	if err == nil {
		s.answered.WithLabelValues("ok").Inc()
		return nil
	}
	failure := api.AsError(err)
	code := grpcCodeOf(failure.Code)
	s.answered.WithLabelValues(code.String()).Inc()
	if failure.Code == api.ErrOutcomeUnknown {
		// The API's own message advises a repeat, which is safe only with an id.
		return agones.Errorf(code, "a server may or may not have been claimed; to repeat the request could claim a second one")
	}
	return agones.Errorf(code, "%s", failure.Message)
}

// grpcCodeOf returns Unavailable only if nothing was claimed, since clients then try again.
func grpcCodeOf(code api.Code) connect.Code {
	switch code {
	case api.ErrInvalid, api.ErrConflict, api.ErrTooLarge:
		return connect.CodeInvalidArgument
	case api.ErrUnauthenticated:
		return connect.CodeUnauthenticated
	case api.ErrForbidden:
		return connect.CodePermissionDenied
	case api.ErrNoServerReady:
		return connect.CodeResourceExhausted
	case api.ErrUnavailable, api.ErrOverloaded:
		return connect.CodeUnavailable
	default:
		return connect.CodeUnknown
	}
}
