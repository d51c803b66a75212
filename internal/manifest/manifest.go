// Package manifest reads the YAML and JSON files of portd apply, and applies them.
//
// A document of portd's own has a kind, a name, and then the fields of that kind
// of object. One of Agones or Kubernetes is converted: see foreign.go. Reading is
// strict and does no request, so that a mistake anywhere stops everything.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// Limits on one file. They hold with its aliases expanded, too.
const (
	MaxBytes  = 16 << 20
	MaxValues = 2_000_000
	MaxDepth  = 64
)

// Manifest is the documents of one or more files. The zero value is empty.
type Manifest struct {
	// SkipUnknown passes over the kinds of other projects that portd does not
	// read, such as a Deployment. Otherwise they are invalid.
	SkipUnknown bool

	documents []document
	// places says which document has each KIND/NAME.
	places  map[string]int
	skipped []string
}

type document struct {
	object
	kind   int // an index of kinds
	origin origin
	source
}

func (d document) ref() string { return strings.ToLower(kinds[d.kind].name) + "/" + d.name() }

// origin is where a document stands. Documents count from 1, empty ones aside.
type origin struct {
	file         string
	number, line int
	// item is its place within a list, such as ", items[2]".
	item string
}

func (o origin) String() string {
	return fmt.Sprintf("%s: document %d%s (line %d)", o.file, o.number, o.item, o.line)
}

func (o origin) blame(err error) error { return fmt.Errorf("%v: %s", o, api.AsError(err).Message) }

// Len returns the number of objects.
func (m *Manifest) Len() int { return len(m.documents) }

// Read adds the documents of a file. Its error has a line for each that is invalid.
func (m *Manifest) Read(file string, content io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(content, MaxBytes+1))
	if err != nil {
		return err
	}
	if len(text) > MaxBytes {
		return fmt.Errorf("%s is over the limit of %d MiB; split it", file, MaxBytes>>20)
	}
	if separatorsIn(text) > MaxValues {
		return fmt.Errorf("%s is over the limit of %d values, going by its lines, commas and brackets; split it", file, MaxValues)
	}
	trees, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s: document %d: %w", file, len(trees)+1, err)
	}
	var size expansion
	var problems []error
	for i, tree := range trees {
		at := origin{file: file, number: i + 1, line: tree.Line}
		if err := size.add(tree, 0); err != nil {
			return errors.Join(append(problems, at.blame(err))...)
		}
		problems = append(problems, m.add(tree, at, header{}))
	}
	return errors.Join(problems...)
}

// header says what a document is.
type header struct{ apiVersion, kind string }

// readHeader takes the header out of the fields of a document.
func readHeader(tree *yaml.Node) (h header, rest map[string]yaml.Node, err error) {
	rest, err = fieldsOf(tree, "the document")
	take := func(name string, into *string) error {
		node := rest[name]
		delete(rest, name)
		return new(decoder).decode(&node, reflect.ValueOf(into).Elem(), name)
	}
	err = cmp.Or(err, take("apiVersion", &h.apiVersion), take("kind", &h.kind))
	return h, rest, err
}

// add adds an object, or the items of a list. implied is for an item without a header.
func (m *Manifest) add(tree *yaml.Node, at origin, implied header) error {
	h, fields, err := readHeader(tree)
	if err != nil {
		return at.blame(err)
	}
	if h.kind == "" && implied.kind != "" {
		h = implied
	}
	if itemKind, isList := strings.CutSuffix(strings.ToLower(h.kind), "list"); isList {
		if items, given := fields["items"]; given && isNull(&items) {
			return nil
		} else if given || itemKind == "" {
			return m.addItems(resolve(&items), at, header{h.apiVersion, strings.TrimSuffix(h.kind, "List")})
		}
	}

	d := document{origin: at}
	_, hasMetadata := fields["metadata"]
	switch foreign, own := foreignKindOf(h), kindNamed(h.kind); {
	case foreign != nil:
		d.kind = kindNamed(foreign.becomes)
		d.object, d.source, err = foreign.read(fields)
	case h.apiVersion != "" && h.kind != "" && m.SkipUnknown:
		m.skipped = append(m.skipped, fmt.Sprintf("%v: the whole %.64s", at, h.kind))
		return nil
	case h.apiVersion != "" && own >= 0:
		err = api.Invalidf("apiVersion", "%.64q is not one that portd reads; its own %s has none", h.apiVersion, kinds[own])
	case h.apiVersion != "" && h.kind != "":
		err = api.Invalidf("kind", "%.64q of %.64q is none of %v; take it out, or give --skip-unknown", h.kind, h.apiVersion, foreignKinds)
	case own < 0:
		err = api.Invalidf("kind", "must be one of %v, or with an apiVersion %v, and is %.64q", kinds, foreignKinds, h.kind)
	case hasMetadata && own == kindNamed("Service"):
		err = api.Invalidf("apiVersion", "must be v1 for a Service of Kubernetes; portd's own has no metadata")
	default:
		d.kind, d.object = own, kinds[own].blank()
		err = new(decoder).decodeStruct(fields, reflect.ValueOf(d.object).Elem(), "")
	}
	if err == nil {
		err = d.asWritten(m.admit(d))
	}
	if err != nil {
		return at.blame(err)
	}
	return nil
}

func (m *Manifest) addItems(items *yaml.Node, at origin, implied header) error {
	if items.Kind != yaml.SequenceNode {
		return at.blame(api.Invalidf("items", "must be a list"))
	}
	var problems []error
	for i, item := range items.Content {
		itemAt := origin{at.file, at.number, item.Line, fmt.Sprintf("%s, items[%d]", at.item, i)}
		problems = append(problems, m.add(item, itemAt, implied))
	}
	return errors.Join(problems...)
}

func (m *Manifest) admit(d document) error {
	if err := d.Normalize(); err != nil {
		return err
	}
	if place, repeated := m.places[d.ref()]; repeated {
		first, cause := m.documents[place], ""
		if first.namespace != d.namespace {
			cause = "; portd has no namespaces, so the names clash: rename one"
		}
		return api.Invalidf("name", "repeats %s, of %v%s", d.ref(), first.origin, cause)
	}
	if m.places == nil {
		m.places = map[string]int{}
	}
	m.places[d.ref()], m.documents = len(m.documents), append(m.documents, d)
	return nil
}
