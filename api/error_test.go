package api_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/portd/portd/api"
)

// The codes are spelled out, since clients depend on the spelling.
func TestStatusOfEachCode(t *testing.T) {
	for code, want := range map[api.Code]int{
		"invalid": 400, "not_found": 404, "method_not_allowed": 405,
		"port_conflict": 409, "range_exhausted": 409, "id_conflict": 409, "conflict": 409,
		"too_large": 413, "overloaded": 429, "internal": 500, "unavailable": 503, "outcome_unknown": 504,
	} {
		if got := code.Status(); got != want {
			t.Errorf("%s has the status %d, want %d", code, got, want)
		}
	}
}

func TestErrorsSurviveWrapping(t *testing.T) {
	cause := api.Errorf(api.ErrPortConflict, "port %d is held", 80)
	wrapped := fmt.Errorf("allocate: %w", cause)
	if !errors.Is(wrapped, api.ErrPortConflict) || errors.Is(wrapped, api.ErrConflict) {
		t.Errorf("%v does not match exactly its own code", wrapped)
	}
	if got := api.AsError(wrapped); *got != *cause {
		t.Errorf("AsError = %v, want %v", got, cause)
	}
	if got := api.AsError(io.EOF); got.Code != api.ErrInternal {
		t.Errorf("a foreign error became %v, want internal", got)
	}
}

func TestWhichErrorsAreTransient(t *testing.T) {
	for err, want := range map[error]bool{
		api.ErrUnavailable: true, api.ErrOverloaded: true, api.Errorf(api.ErrOutcomeUnknown, "the leader changed"): true,
		api.ErrInternal: false, api.ErrRangeExhausted: false, io.EOF: false, nil: false,
	} {
		if got := api.IsTransient(err); got != want {
			t.Errorf("IsTransient(%v) = %t, want %t", err, got, want)
		}
	}
}
