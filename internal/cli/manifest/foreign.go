package manifest

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/portd/portd/api"
)

// foreign is a document of Agones or Kubernetes. Its struct has every field that the original
// type has, so that a misspelt field is an error here as it is there.
type foreign interface {
	// convert returns the object, not yet normalized, and any further unused fields.
	convert() (_ object, unused []string, _ error)
}

type foreignKind struct {
	name, becomes string
	// isHome reports whether an apiVersion is this kind's, and not that of another project's
	// kind of the same name.
	isHome func(apiVersion string) bool
	blank  func() foreign
	paths  []renaming
}

// renaming maps a prefix of portd's field paths, own, to that in the foreign document, written.
type renaming struct{ own, written string }

var foreignKinds = []foreignKind{
	{"Fleet", "Set", isAgones, func() foreign { return new(fleet) }, fleetPaths},
	{"GameServerSet", "Set", isAgones, func() foreign { return &fleet{isGameServerSet: true} }, fleetPaths},
	{"GameServer", "Set", isAgones, func() foreign { return new(gameServer) }, gameServerPaths},
	{"FleetAutoscaler", "Autoscaler", isAgones, func() foreign { return new(fleetAutoscaler) }, fleetAutoscalerPaths},
	{"Service", "Service", func(apiVersion string) bool { return apiVersion == "v1" }, func() foreign { return new(kubernetesService) }, servicePaths},
}

func (k foreignKind) String() string { return k.name }

func foreignKindOf(h header) *foreignKind {
	for i, k := range foreignKinds {
		if strings.EqualFold(k.name, h.kind) && k.isHome(h.apiVersion) {
			return &foreignKinds[i]
		}
	}
	return nil
}

// source has what errors and warnings need to know of a foreign document. It is zero for portd's own.
type source struct {
	unused []string
	paths  []renaming
}

func (k *foreignKind) read(written fields) (object, source, error) {
	d, given := decoder{foreign: true}, k.blank()
	if err := d.decodeStruct(written, reflect.ValueOf(given).Elem(), ""); err != nil {
		return nil, source{}, err
	}
	converted, more, err := given.convert()
	s := source{unused: append(d.unused, more...), paths: k.paths}
	slices.Sort(s.unused)
	s.unused = outermost(s.unused)
	return converted, s, err
}

// outermost drops those of some sorted paths that lie within another.
func outermost(paths []string) (kept []string) {
	for _, path := range paths {
		if len(kept) == 0 || !strings.HasPrefix(path, kept[len(kept)-1]+".") {
			kept = append(kept, path)
		}
	}
	return kept
}

// pathOf returns the path that one of portd's fields has in the document.
func (s source) pathOf(field string) string {
	for _, r := range s.paths {
		if rest, found := strings.CutPrefix(field, r.own); found {
			return r.written + rest
		}
	}
	return field
}

// asWritten rewrites an error about one of portd's fields to name the field as the document has it.
func (s source) asWritten(err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Field == "" {
		return err
	}
	renamed := *refusal
	renamed.Field = s.pathOf(refusal.Field)
	if rest, found := strings.CutPrefix(refusal.Message, refusal.Field); found {
		renamed.Message = renamed.Field + rest
	} else {
		renamed.Message = renamed.Field + ": " + refusal.Message
	}
	return &renamed
}
