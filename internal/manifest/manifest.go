// Package manifest reads the YAML and JSON files of portd apply, and applies them.
//
// A document has a kind, a name, and then the fields of that kind of object.
// Reading is strict and does no request, so that a mistake anywhere stops everything.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// MaxBytes is the size limit of one file.
const MaxBytes = 16 << 20

// Manifest is the documents of one or more files. The zero value is empty.
type Manifest struct {
	documents []document
	// origins says where each KIND/NAME was first given.
	origins map[string]origin
}

type document struct {
	object
	kind   int // an index of kinds
	origin origin
}

func (d document) ref() string { return strings.ToLower(kinds[d.kind].name) + "/" + d.name() }

// origin is where a document stands. Documents count from 1, empty ones aside.
type origin struct {
	file         string
	number, line int
}

func (o origin) String() string {
	return fmt.Sprintf("%s: document %d (line %d)", o.file, o.number, o.line)
}

// Len returns the number of documents.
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
	trees, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s: document %d: %w", file, len(trees)+1, err)
	}
	var problems []error
	for i, tree := range trees {
		at := origin{file, i + 1, tree.Line}
		if err := m.add(tree, at); err != nil {
			problems = append(problems, fmt.Errorf("%v: %s", at, api.AsError(err).Message))
		}
	}
	return errors.Join(problems...)
}

func (m *Manifest) add(tree *yaml.Node, at origin) error {
	if err := checkExpansion(tree); err != nil {
		return err
	}
	fields, err := fieldsOf(tree, "the document")
	if err != nil {
		return err
	}
	var kindName string
	if node, ok := fields["kind"]; ok {
		if err := decode(&node, reflect.ValueOf(&kindName).Elem(), "kind"); err != nil {
			return err
		}
	}
	delete(fields, "kind")
	d := document{origin: at, kind: slices.IndexFunc(kinds, func(k kind) bool { return strings.EqualFold(k.name, kindName) })}
	if d.kind < 0 {
		return api.Invalidf("kind", "must be one of %v, and is %.64q", kinds, kindName)
	}
	d.object = kinds[d.kind].blank()
	if err := decodeStruct(fields, reflect.ValueOf(d.object).Elem(), ""); err != nil {
		return err
	}
	if err := d.Normalize(); err != nil {
		return err
	}

	if first, repeated := m.origins[d.ref()]; repeated {
		return api.Invalidf("name", "repeats %s, of %v", d.ref(), first)
	}
	if m.origins == nil {
		m.origins = map[string]origin{}
	}
	m.origins[d.ref()] = at
	m.documents = append(m.documents, d)
	return nil
}
