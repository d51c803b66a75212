package httpapi

import (
	"errors"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/portd/portd/api"
)

// The decoders here keep one element more than a collection's limit and skip
// the rest. Validation still sees that there are too many, and a body of a
// million "{}" does not become a hundred megabytes first.

func listOf[T any](limit int) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(in *jsontext.Decoder, list *[]T) error {
		return decodeList(in, list, limit, func(element *T) error { return json.UnmarshalDecode(in, element) })
	})
}

func mapOf[M ~map[string]V, V any](limit int) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(in *jsontext.Decoder, entries *M) error { return decodeMap(in, entries, limit) })
}

// keyed decodes a map of counters or lists.
func keyed[V any]() *json.Unmarshalers { return mapOf[map[string]V](api.MaxKeys) }

// decodeDuration decodes a TTL of "0s" as negative, so that validation refuses it. As zero it
// would look absent, and the lease would never expire.
func decodeDuration(in *jsontext.Decoder, d *api.Duration) error {
	if in.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	token, err := in.ReadToken()
	if err != nil {
		return err
	}
	if err := d.UnmarshalText([]byte(token.String())); err != nil {
		return err
	}
	if *d == 0 && strings.HasSuffix(strings.ToLower(in.StackPointer().LastToken()), "ttl") {
		*d = -1
	}
	return nil
}

var nullKeepsPreset = jsonv1.MergeWithLegacySemantics(true)

// decodePorts allows twice the limit, because a client may send back a lease, in which a TCPUDP
// port is two entries.
func decodePorts(in *jsontext.Decoder, ports *[]api.Port) error {
	return decodeList(in, ports, 2*api.MaxPorts, func(p *api.Port) error {
		// In Go a zero count or align means absent, but an explicit zero in JSON is a mistake.
		// It is decoded as negative, so that validation refuses it.
		p.Count, p.Align = 1, 1
		err := json.UnmarshalDecode(in, p, nullKeepsPreset)
		if p.Count == 0 {
			p.Count = -1
		}
		if p.Align == 0 {
			p.Align = -1
		}
		return err
	})
}

func decodeList[T any](in *jsontext.Decoder, list *[]T, limit int, decodeElement func(*T) error) error {
	if in.PeekKind() != '[' {
		return errors.ErrUnsupported // the library deals with null and wrong types
	}
	*list = []T{}
	return decodeMembers(in, ']', func() error {
		if len(*list) > limit {
			return in.SkipValue()
		}
		if err := refuseNull[T](in); err != nil {
			return err
		}
		*list = append(*list, *new(T))
		return decodeElement(&(*list)[len(*list)-1])
	})
}

func decodeMap[M ~map[string]V, V any](in *jsontext.Decoder, entries *M, limit int) error {
	if in.PeekKind() != '{' {
		return errors.ErrUnsupported
	}
	*entries = M{}
	return decodeMembers(in, '}', func() error {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		if len(*entries) > limit {
			return in.SkipValue()
		}
		key, value := token.String(), new(V)
		if err := refuseNull[V](in); err != nil {
			return err
		}
		err = json.UnmarshalDecode(in, value)
		(*entries)[key] = *value
		return err
	})
}

// decodeMembers reads a list or an object, calling decodeMember until its end.
func decodeMembers(in *jsontext.Decoder, end jsontext.Kind, decodeMember func() error) error {
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	for in.PeekKind() != end {
		if err := decodeMember(); err != nil {
			return err
		}
	}
	_, err := in.ReadToken()
	return err
}

// refuseNull rejects a null element, which would otherwise decode as a zero T, unless T is a pointer.
func refuseNull[T any](in *jsontext.Decoder) error {
	if in.PeekKind() != 'n' || reflect.TypeFor[T]().Kind() == reflect.Pointer {
		return nil
	}
	if err := in.SkipValue(); err != nil {
		return err
	}
	return &json.SemanticError{JSONPointer: in.StackPointer(), GoType: reflect.TypeFor[T]()}
}
