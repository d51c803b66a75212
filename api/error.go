package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Code classifies an error. It is an error itself, so that
// errors.Is(err, api.ErrPortConflict) tests the code of an [*Error].
type Code string

// The error codes. After any but ErrOutcomeUnknown and ErrInternal, nothing has changed.
const (
	ErrInvalid          Code = "invalid"
	ErrUnauthenticated  Code = "unauthenticated"
	ErrForbidden        Code = "forbidden"
	ErrNotFound         Code = "not_found"
	ErrMethodNotAllowed Code = "method_not_allowed"
	ErrPortConflict     Code = "port_conflict"
	ErrRangeExhausted   Code = "range_exhausted"
	ErrIDConflict       Code = "id_conflict"
	ErrNeedsSync        Code = "needs_sync"
	ErrNoNodeFits       Code = "no_node_fits"
	ErrNoServerReady    Code = "no_server_ready"
	ErrQuotaExceeded    Code = "quota_exceeded"
	ErrConflict         Code = "conflict"
	ErrExpired          Code = "expired"
	ErrTooLarge         Code = "too_large"
	ErrOverloaded       Code = "overloaded"
	ErrInternal         Code = "internal"
	ErrUnavailable      Code = "unavailable"
	ErrOutcomeUnknown   Code = "outcome_unknown"
)

func (c Code) Error() string { return string(c) }

// Status returns the HTTP status that carries the code.
func (c Code) Status() int {
	switch c {
	case ErrInvalid:
		return http.StatusBadRequest
	case ErrUnauthenticated:
		return http.StatusUnauthorized
	case ErrForbidden:
		return http.StatusForbidden
	case ErrNotFound:
		return http.StatusNotFound
	case ErrMethodNotAllowed:
		return http.StatusMethodNotAllowed
	case ErrPortConflict, ErrRangeExhausted, ErrIDConflict, ErrNeedsSync, ErrNoNodeFits, ErrNoServerReady, ErrQuotaExceeded, ErrConflict:
		return http.StatusConflict
	case ErrExpired:
		return http.StatusGone
	case ErrTooLarge:
		return http.StatusRequestEntityTooLarge
	case ErrOverloaded:
		return http.StatusTooManyRequests
	case ErrUnavailable:
		return http.StatusServiceUnavailable
	case ErrOutcomeUnknown:
		return http.StatusGatewayTimeout
	default:
		return http.StatusInternalServerError
	}
}

// Reason says why a range is exhausted, or why a claim got no server.
type Reason string

// The reasons of an ErrRangeExhausted.
const (
	// ReasonFull means that too few numbers are free.
	ReasonFull Reason = "full"
	// ReasonFragmented means that enough are free, but not as one aligned block.
	ReasonFragmented Reason = "fragmented"
	// ReasonCooling means that the request will fit once cooling or busy ports come back.
	ReasonCooling Reason = "cooling"
)

// ReasonNoSuchSet is the reason of an ErrNoServerReady when none of the claim's sets exists.
const ReasonNoSuchSet Reason = "no_such_set"

// HolderReserved is the holder of a port in a node's reserved list.
const HolderReserved = "reserved"

// Error is a request's failure.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Field is the path of the request field at fault, such as "ports[1].hostPort".
	Field string `json:"field,omitzero"`
	// Holder is who stands in the way of an ErrPortConflict.
	Holder string `json:"holder,omitzero"`
	Reason Reason `json:"reason,omitzero"`
}

// ErrorResponse is the body of every answer whose status is not 200.
type ErrorResponse struct {
	Error *Error `json:"error"`
}

// Errorf returns an error with the given code.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalidf returns an ErrInvalid whose message continues a sentence that
// starts with the field's path.
func Invalidf(field, format string, args ...any) *Error {
	return &Error{Code: ErrInvalid, Field: field, Message: field + " " + fmt.Sprintf(format, args...)}
}

// AsError returns the *Error in err's chain, or else err as an ErrInternal.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: ErrInternal, Message: err.Error()}
}

// IsTransient reports whether err says only that the cluster could not serve a request just now,
// so that a repeat may succeed: ErrUnavailable, ErrOverloaded or ErrOutcomeUnknown.
func IsTransient(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOverloaded) || errors.Is(err, ErrOutcomeUnknown)
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns the error's code.
func (e *Error) Unwrap() error { return e.Code }

// within returns an error made by Invalidf as its parent field would report it, or nil for nil.
func (e *Error) within(parent string) *Error {
	if e == nil {
		return nil
	}
	return &Error{Code: e.Code, Field: parent + "." + e.Field, Message: parent + "." + e.Message}
}

// at returns an error made by Invalidf as that of one element of its field.
func (e *Error) at(index int) *Error {
	return Invalidf(fmt.Sprintf("%s[%d]", e.Field, index), "%s", strings.TrimPrefix(e.Message, e.Field+" "))
}

// orNil returns the first of errs that is set, or a nil error.
func orNil(errs ...*Error) error {
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	return nil
}
