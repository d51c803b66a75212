package manifest

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// Report is the file of portd sync: the body of a sync, or leases as portd prints them.
type Report struct {
	api.SyncRequest
	// IsRequest tells a sync's body from a list of leases, which may be of several nodes.
	IsRequest bool
	documents int
}

// ReadReport reads the file of portd sync. It leaves the leases for [api.SyncRequest.Normalize] to check.
func ReadReport(file string, content io.Reader) (Report, error) {
	r := Report{SyncRequest: api.SyncRequest{Leases: []api.Lease{}}}
	err := readDocuments(file, content, func(tree *yaml.Node, at origin, found *problems) {
		if err := r.add(tree); err != nil {
			found.add(at.wrap(err))
		}
	})
	// An empty file is what a failed command leaves. Taken for a report, it could free every lease.
	if err == nil && r.documents == 0 {
		err = fmt.Errorf(`%s is empty; to report no lease, leave out -f, or write {"leases":[]}`, file)
	}
	return r, err
}

func (r *Report) add(tree *yaml.Node) error {
	given, err := fieldsOf(tree, "the document")
	if err != nil {
		return err
	}
	r.documents++
	switch {
	case r.IsRequest || given["leases"] != nil && r.documents > 1:
		return api.Errorf(api.ErrInvalid, "the body of a sync must be the only document of its file")
	case given["id"] != nil:
		return r.addLease(given, "")
	case given["error"] != nil:
		return api.Errorf(api.ErrInvalid, "this is an error that portd printed, and no list of leases")
	case given["items"] != nil && given["next"] != nil:
		return api.Invalidf("next", "shows that this is only one page of a list; portd get leases --json prints all")
	case given["items"] != nil:
		items := given["items"]
		delete(given, "items")
		var rest struct {
			Version string `json:"version"`
		}
		if err := new(decoder).decodeStruct(given, reflect.ValueOf(&rest).Elem(), ""); err != nil {
			return err
		}
		return r.addLeases(items, "items")
	default:
		r.IsRequest = true
		return r.readRequest(given)
	}
}

func (r *Report) readRequest(given fields) error {
	// A report may have more leases than any list that the decoder takes.
	leases := given["leases"]
	delete(given, "leases")
	if err := new(decoder).decodeStruct(given, reflect.ValueOf(&r.SyncRequest).Elem(), ""); err != nil {
		return err
	}
	if leases == nil {
		return api.Invalidf("leases", "is required: write [] if the node uses none")
	}
	return r.addLeases(leases, "leases")
}

func (r *Report) addLeases(list *yaml.Node, path string) error {
	if list.Kind != yaml.SequenceNode {
		return api.Invalidf(path, "must be a list of leases, or [] for none")
	}
	for i, item := range list.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		given, err := fieldsOf(item, itemPath)
		if err == nil {
			err = r.addLease(given, itemPath+".")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Report) addLease(given fields, prefix string) error {
	var lease api.Lease
	err := new(decoder).decodeStruct(given, reflect.ValueOf(&lease).Elem(), prefix)
	r.Leases = append(r.Leases, lease)
	return err
}

// KeepNode drops the leases that name another node, and returns the names of those nodes.
func (r *Report) KeepNode(node string) (others []string) {
	r.Leases = slices.DeleteFunc(r.Leases, func(lease api.Lease) bool {
		isOther := lease.Node != "" && !strings.EqualFold(lease.Node, node)
		if isOther {
			others = append(others, lease.Node)
		}
		return isOther
	})
	slices.Sort(others)
	return slices.Compact(others)
}
