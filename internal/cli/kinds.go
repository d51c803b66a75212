package cli

import (
	"context"
	"io"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// kind is what get, delete and completion need to know of a type of named object.
type kind[T any] struct {
	singular string
	name     func(T) string
	// labels and events are nil if the kind has none.
	labels func(T) api.Labels
	events func(T) []api.Event
	print  func(io.Writer, []T)
	// details, unless it is nil, follows the row of a single object.
	details func(io.Writer, T)
	get     func(*client.Client, context.Context, string, ...client.ReadOption) (T, error)
	page    func(*client.Client, context.Context, api.Page, ...client.ReadOption) (api.List[T], error)
	// followsEvents has get --watch follow the kind's events. That is no use for a kind that people watch for the sums in its status.
	followsEvents bool
	// uid is nil if the kind has none.
	uid    func(T) string
	delete deleter
	// remains, unless it is nil, says what keeps a deleted object from going, or returns "".
	remains func(T) string
	// question, unless it is nil, returns what to ask at a terminal before a delete, or "".
	question func(ctx context.Context, c *client.Client, name string) (string, error)
}

type deleter func(c *client.Client, ctx context.Context, name string, options api.DeleteOptions) (deleted bool, _ error)

func (k kind[T]) plural() string { return k.singular + "s" }

var nodeKind = kind[api.Node]{
	singular: "node",
	name:     func(n api.Node) string { return n.Name },
	labels:   func(n api.Node) api.Labels { return n.Labels },
	print:    printNodes,
	get:      (*client.Client).Node,
	page:     (*client.Client).NodePage,
	delete:   deleteNode,

	followsEvents: true,
}

var rangeKind = kind[api.Range]{
	singular: "range",
	name:     func(r api.Range) string { return r.Name },
	print:    printRanges,
	get:      (*client.Client).Range,
	page:     (*client.Client).RangePage,
	delete:   deleteRange,
	question: questionForRange,
}

var placementKind = kind[api.Placement]{
	singular: "placement",
	name:     func(p api.Placement) string { return p.Name },
	labels:   func(p api.Placement) api.Labels { return p.Labels },
	print:    printPlacements,
	get:      (*client.Client).Placement,
	page:     (*client.Client).PlacementPage,
	uid:      func(p api.Placement) string { return p.UID },
	delete:   (*client.Client).DeletePlacementWith,

	followsEvents: true,
}

var setKind = kind[api.Set]{
	singular: "set",
	name:     func(s api.Set) string { return s.Name },
	events:   func(s api.Set) []api.Event { return s.Events },
	print:    printSets,
	details:  printConditions,
	remains:  remainsOfSet,
	get:      (*client.Client).Set,
	page:     (*client.Client).SetPage,
	uid:      func(s api.Set) string { return s.UID },
	delete:   (*client.Client).DeleteSetWith,
}

var autoscalerKind = kind[api.Autoscaler]{
	singular: "autoscaler",
	name:     func(a api.Autoscaler) string { return a.Name },
	events:   func(a api.Autoscaler) []api.Event { return a.Events },
	print:    printAutoscalers,
	get:      (*client.Client).Autoscaler,
	page:     (*client.Client).AutoscalerPage,
	uid:      func(a api.Autoscaler) string { return a.UID },
	delete:   (*client.Client).DeleteAutoscalerWith,
}

var serviceKind = kind[api.Service]{
	singular: "service",
	name:     func(s api.Service) string { return s.Name },
	labels:   func(s api.Service) api.Labels { return s.Labels },
	events:   func(s api.Service) []api.Event { return s.Events },
	print:    printServices,
	details:  printBackends,
	remains:  remainsOfService,
	get:      (*client.Client).Service,
	page:     (*client.Client).ServicePage,
	uid:      func(s api.Service) string { return s.UID },
	delete:   (*client.Client).DeleteServiceWith,

	followsEvents: true,
}

var teamKind = kind[api.Team]{
	singular: "team",
	name:     func(t api.Team) string { return t.Name },
	print:    printTeams,
	get:      (*client.Client).Team,
	page:     (*client.Client).TeamPage,
	delete:   deleteTeam,
}
