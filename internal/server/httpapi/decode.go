package httpapi

import (
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/textfile"
)

var (
	listDecoders = json.JoinUnmarshalers(
		json.UnmarshalFromFunc(decodePorts),
		listOf[api.BatchOp](api.MaxBatchOps),
		listOf[api.Lease](api.MaxSyncLeases),
		listOf[api.ChainEntry](api.MaxChainEntries),
		listOf[api.Priority](api.MaxPriorities),
		listOf[api.Selector](api.MaxSelectors),
		listOf[api.Expression](api.MaxExpressions),
		listOf[api.Condition](api.MaxEvents),
		listOf[api.Event](api.MaxEvents),
		listOf[api.ServicePort](api.MaxServicePorts),
		listOf[int](api.MaxPort),
		listOf[uint64](api.MaxSyncLeases),
		listOf[api.Ingress](api.MaxAddresses),
		// These are read-only, and as many as the nodes.
		json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ *[]api.Backend) error { return in.SkipValue() }),
		listOf[string](math.MaxInt), // their limits differ, so this only refuses a null
	)
	// In a patch, an entry of a map that is null is one to remove.
	patchOptions  = strictly(listDecoders)
	decodeOptions = strictly(
		listDecoders,
		mapOf[api.Labels](api.MaxLabels),
		mapOf[nullableText](api.MaxAnnotations),
		mapOf[map[string]string](max(api.MaxAnnotations, api.MaxRanges)),
		keyed[api.TemplateCounter](), keyed[api.CounterChange](), keyed[api.CounterSelector](),
		keyed[api.TemplateList](), keyed[api.ListChange](), keyed[api.ListSelector](), keyed[api.Total](),
		json.UnmarshalFromFunc(decodeDuration),
	)
)

func strictly(decoders ...*json.Unmarshalers) json.Options {
	return json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.JoinUnmarshalers(decoders...)))
}

// trimBody returns a body as UTF-8, from its first character that is not blank.
func trimBody(body []byte) []byte { return bytes.TrimLeft(textfile.Decode(body), " \t\r\n") }

// decode reads a body strictly: an unknown or repeated field, or a value of the
// wrong type, is an error that names the field. A null field is an absent one.
func decode[R any](body []byte, request *R) error { return decodeWith(decodeOptions, body, request) }

func decodePatch[R any](body []byte, request *R) error {
	return decodeWith(patchOptions, body, request)
}

func decodeWith[R any](options json.Options, body []byte, request *R) error {
	body = trimBody(body)
	switch {
	case len(body) == 0:
		return api.Errorf(api.ErrInvalid, "the body is empty; send a JSON object")
	case body[0] != '{':
		return api.Errorf(api.ErrInvalid, "the body must be a JSON object, but starts with %q", printablePrefix(body[:min(len(body), 16)]))
	}
	if err := json.Unmarshal(body, request, options); err != nil {
		return explainJSON(err)
	}
	return nil
}

// mergePatch applies a JSON merge patch (RFC 7396) to a value.
func mergePatch[T any](present T, patch []byte) (merged T, err error) {
	document, err := json.Marshal(present)
	if err != nil {
		return merged, err
	}
	if document, err = jsonpatch.MergePatch(document, trimBody(patch)); err != nil {
		return merged, api.Errorf(api.ErrInvalid, "the body is not a merge patch: %v", err)
	}
	return merged, decode(document, &merged)
}

func explainJSON(err error) *api.Error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return api.Invalidf(fieldPath(syntax.JSONPointer), "is given twice")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return api.Errorf(api.ErrInvalid, "the body is not valid JSON: it ends too soon")
		default:
			return api.Errorf(api.ErrInvalid, "the body is not valid JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
		}
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok || semantic.JSONPointer == "" {
		return api.Errorf(api.ErrInvalid, "the body is not valid: %v", err)
	}
	field := fieldPath(semantic.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return api.Invalidf(field, "is not a field here; check its spelling and letter case")
	}
	return api.Invalidf(field, "must be %s", describe(semantic.GoType))
}

// fieldPath turns "/ports/1/hostPort" into "ports[1].hostPort".
func fieldPath(pointer jsontext.Pointer) string {
	var path strings.Builder
	parent := ""
	for token := range pointer.Tokens() {
		if _, err := strconv.ParseUint(token, 10, 32); err == nil && parent != "" && parent != "labels" && parent != "annotations" {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + printablePrefix(token))
		}
		parent = token
	}
	return printablePrefix(strings.TrimPrefix(path.String(), "."))
}

func describe(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[api.Duration]():
		return `a duration such as "30s" or "5m"`
	case reflect.TypeFor[time.Time]():
		return "an RFC 3339 time"
	case reflect.TypeFor[api.BufferSize]():
		return `a whole number, or a percentage such as "20%"`
	case reflect.TypeFor[api.Quantity]():
		return `a quantity such as "500m", "2" or "512Mi"`
	case reflect.TypeFor[api.TargetPort]():
		return "the name of a server's port, or a whole number"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "a whole number within its range, without quotes or a decimal point"
	}
}
