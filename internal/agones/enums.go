package agones

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"strings"

	"connectrpc.com/connect"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// FoldEnums returns the JSON of a message with each enum's name in the letter case of its .proto
// file. It refuses an unknown name, which [Unmarshal] would take for the enum's default. Of JSON that
// is well formed, it leaves other mistakes to Unmarshal.
func FoldEnums(body []byte, message protoreflect.MessageDescriptor) ([]byte, error) {
	f := enumFolder{in: jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true)), body: body}
	err := f.value(message, nil)
	if _, isUnknown := errors.AsType[*connect.Error](err); isUnknown {
		return nil, err
	} else if err != nil {
		return nil, notItsJSON(err)
	}
	return body, nil
}

// enumFolder edits body in place, since a change of letter case keeps a name's length.
type enumFolder struct {
	in   *jsontext.Decoder
	body []byte
}

// value reads a message or an enum, or a list of either. With neither it skips a value.
func (f *enumFolder) value(message protoreflect.MessageDescriptor, enum protoreflect.EnumDescriptor) error {
	switch kind := f.in.PeekKind(); {
	case kind == '"' && enum != nil:
		return f.name(enum)
	case kind == '[' && message != nil:
		return f.each(']', func() error { return f.value(message, nil) })
	case kind == '{' && message != nil:
		return f.each('}', func() error { return f.field(message.Fields()) })
	default:
		return f.in.SkipValue()
	}
}

// each reads a list or an object, up to the token that ends it.
func (f *enumFolder) each(end jsontext.Kind, element func() error) error {
	_, err := f.in.ReadToken()
	for err == nil && f.in.PeekKind() != end {
		err = element()
	}
	if err == nil {
		_, err = f.in.ReadToken()
	}
	return err
}

func (f *enumFolder) field(fields protoreflect.FieldDescriptors) error {
	key, err := f.in.ReadToken()
	if err != nil {
		return err
	}
	field := cmp.Or(fields.ByTextName(key.String()), fields.ByJSONName(key.String()))
	if field == nil || field.IsMap() { // no map of these services has an enum in its values
		return f.in.SkipValue()
	}
	return f.value(field.Message(), field.Enum())
}

func (f *enumFolder) name(enum protoreflect.EnumDescriptor) error {
	quoted, err := f.in.ReadValue()
	if err != nil {
		return err
	}
	end := int(f.in.InputOffset())
	var names []string
	for i := range enum.Values().Len() {
		name := strconv.Quote(string(enum.Values().Get(i).Name()))
		if len(name) == len(quoted) && strings.EqualFold(name, string(quoted)) {
			copy(f.body[end-len(name):], name)
			return nil
		}
		names = append(names, name)
	}
	return Errorf(connect.CodeInvalidArgument, "%s is %.64s; write one of %s", f.in.StackPointer(), quoted, strings.Join(names, ", "))
}
