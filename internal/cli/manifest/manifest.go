// Package manifest reads the YAML and JSON files of portd apply, and applies them through the
// client. It runs in that command.
//
// One of portd's own documents has a kind, a name, and then the fields of that kind of object.
// A document of Agones or Kubernetes is converted: see foreign.go. Reading is strict and makes
// no request, so a mistake anywhere means that nothing is applied.
package manifest

import (
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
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
	// hasExport says that a file had what portd get prints, and skippedNodes counts the virtual and unregistered nodes in it.
	hasExport    bool
	skippedNodes int
	// servicesFirst has services applied before the placements and sets that pick ports. Planning sets it.
	servicesFirst bool
}

type document struct {
	object
	kind   int // an index of kinds
	origin origin
	source
	// change is what [Manifest.Check] found.
	change Change
	// isInterim says that a later document replaces it, and is the one to report.
	isInterim bool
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

// ofItem returns the origin of one of the document's items.
func (o origin) ofItem(index, line int) origin {
	return origin{o.file, o.number, line, fmt.Sprintf("%s, items[%d]", o.item, index)}
}

func (o origin) wrap(err error) error {
	return fmt.Errorf("%v: %s", o, shorten(api.AsError(err).Message))
}

// object returns the one that has a KIND/NAME, or nil.
func (m *Manifest) object(ref string) object {
	if place, found := m.places[ref]; found {
		return m.documents[place].object
	}
	return nil
}

// Len returns the number of objects.
func (m *Manifest) Len() int { return len(m.documents) }

// Read adds the documents of a file. Its error has a line for each of the first that are invalid.
func (m *Manifest) Read(file string, content io.Reader) error {
	return readDocuments(file, content, func(tree *yaml.Node, at origin, found *problems) {
		m.hasExport = m.hasExport || isExportedList(tree)
		visitor(m.addObject).walk(tree, at, header{}, found)
	})
}

func (m *Manifest) addObject(h header, rest fields, at origin) (err error) {
	d := document{origin: at}
	_, hasMetadata := rest["metadata"]
	foreign, own := foreignKindOf(h), kindNamed(h.kind)
	switch {
	case foreign != nil:
		if skipped := foreign.describeSkipped(rest); skipped != "" {
			m.skipped = append(m.skipped, fmt.Sprintf("%v: %s", at, skipped))
			return nil
		}
		d.kind = kindNamed(foreign.becomes)
		d.object, d.source, err = foreign.read(rest)
	case h.isAllocation() && m.SkipUnknown:
		m.skipped = append(m.skipped, fmt.Sprintf("%v: the whole %s, which is for portd claim -f", at, allocationKind))
		return nil
	case h.isAllocation():
		err = api.Invalidf("kind", "%s asks for a server, and is nothing to store; give the file to portd claim -f, or pass over it with --skip-unknown", allocationKind)
	case h.apiVersion != "" && h.kind != "" && m.SkipUnknown:
		m.skipped = append(m.skipped, fmt.Sprintf("%v: the whole %.64s", at, h.kind))
		return nil
	case h.apiVersion != "" && own >= 0:
		err = api.Invalidf("apiVersion", "%.64q is not one that portd reads; its own %s has none", h.apiVersion, kinds[own])
	case h.apiVersion != "" && h.kind != "":
		err = api.Invalidf("kind", "%.64q of %.64q is none of %v; take it out, or give --skip-unknown", h.kind, h.apiVersion, foreignKinds)
	case h.kind == "" && rest["serial"] != nil && rest["id"] != nil:
		err = api.Invalidf("kind", "is missing, and this is a lease; give leases to portd sync")
	case own < 0:
		err = api.Invalidf("kind", "must be one of %v, or with an apiVersion %v, and is %.64q", kinds, foreignKinds, h.kind)
	case hasMetadata && own == kindNamed("Service"):
		err = api.Invalidf("apiVersion", "must be v1 for a Service of Kubernetes; portd's own has no metadata")
	case own == kindNamed("Node") && isImpliedNode(rest):
		m.hasExport = true
		m.skippedNodes++
		return nil
	case (own == kindNamed("Set") || own == kindNamed("Service")) && rest.isTrue("deleting"):
		m.skipDeleting(h, at)
		return nil
	case own == kindNamed("Node"):
		d.kind = own
		d.object, err = readNode(withoutReadOnly(rest))
	default:
		d.kind, d.object = own, kinds[own].blank()
		err = new(decoder).decodeStruct(withoutReadOnly(rest), reflect.ValueOf(d.object).Elem(), "")
	}
	if err == nil {
		err = d.asWritten(m.admit(d))
	}
	if err != nil {
		return at.wrap(err)
	}
	return nil
}

func (m *Manifest) admit(d document) error {
	if err := d.Normalize(); err != nil {
		return err
	}
	if place, repeated := m.places[d.ref()]; repeated {
		first, cause := m.documents[place], ""
		if namespaceOf(first.object) != namespaceOf(d.object) {
			cause = "; namespaces scope nothing in portd, so the names clash: rename one"
		}
		return api.Invalidf("name", "repeats %s, of %v%s", d.ref(), first.origin, cause)
	}
	if m.places == nil {
		m.places = map[string]int{}
	}
	m.places[d.ref()], m.documents = len(m.documents), append(m.documents, d)
	return nil
}
