package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// An export is what portd get prints as JSON or YAML: objects with their kinds, and all that is read-only.

// readOnly are the fields that are dropped unread, so that an export of any version applies.
var readOnly = []string{"uid", "version", "status", "events"}

func withoutReadOnly(given fields) fields {
	for _, name := range readOnly {
		delete(given, name)
	}
	return given
}

func isExportedList(tree *yaml.Node) bool {
	given, err := fieldsOf(tree, "")
	return err == nil && given["items"] != nil && given["kind"] == nil
}

// isImpliedNode reports whether a node's status says that portd made it by itself. To apply
// such a node would register it, and so have placements go to a machine that may not exist.
func isImpliedNode(node fields) bool {
	if node["status"] == nil {
		return false
	}
	status, _ := fieldsOf(node["status"], "status") // one that is no object says neither
	return status.isTrue("virtual") || status.isTrue("unregistered")
}

func (f fields) isTrue(name string) (value bool) {
	return f[name] != nil && f[name].Decode(&value) == nil && value
}

// skipDeleting passes over a set or a service that is on its way out, which to apply would bring back.
func (m *Manifest) skipDeleting(h header, at origin) {
	m.hasExport = true
	m.skipped = append(m.skipped, fmt.Sprintf("%v: the whole %s, which is being deleted", at, h.kind))
}

// HasExport reports whether a file had the output of portd get. That may well have no object to apply.
func (m *Manifest) HasExport() bool { return m.hasExport }

// SkippedNodes returns how many virtual and unregistered nodes were left out.
func (m *Manifest) SkippedNodes() int { return m.skippedNodes }
