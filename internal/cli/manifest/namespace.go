package manifest

import (
	"cmp"

	"github.com/portd/portd/api"
)

// A namespace scopes no name. It only keeps the file of one environment from replacing the objects of another.

// namespaceOf returns "" for an object that has none.
func namespaceOf(o object) string {
	switch o := o.(type) {
	case *setObject:
		return o.Namespace
	case *autoscalerObject:
		return o.Namespace
	case *serviceObject:
		return o.Namespace
	default:
		return ""
	}
}

// joinNamespace gives a document without a namespace that of the present object, which it describes
// by subject. It refuses a document from another.
func joinNamespace(namespace *string, present, subject string) error {
	if *namespace != "" && present != "" && *namespace != present {
		return &api.Error{Code: api.ErrConflict, Field: "namespace",
			Message: "namespace is " + *namespace + ", but " + subject + " is from the namespace " + present + "; use another name or another cluster, or delete that first"}
	}
	*namespace = cmp.Or(*namespace, present)
	return nil
}
