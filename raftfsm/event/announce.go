package event

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Announcement is what a write of a record says has changed. Several are joined with +, and "" is none.
// Each is a wire string of whether its object is the record's value, and the body of its event.
type Announcement string

// Announce returns the announcement of a change to any object but a lease.
// If the object's version is that of its record, the event shows the one that the write gives.
func Announce(action api.Action, by string, object api.Object) Announcement {
	encoded, err := json.Marshal(object, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(fmt.Sprintf("event: a %T cannot be encoded: %v", object, err))
	}
	return announce(action, by, object, encoded)
}

// AnnounceStored is [Announce] for a write whose value decodes as the object. It keeps a second copy of that out of the log.
func AnnounceStored(action api.Action, by string, object api.Object) Announcement {
	return announce(action, by, object, nil)
}

func announce(action api.Action, by string, object api.Object, encoded []byte) Announcement {
	k := keysOf(object)
	dst := wire.AppendBool(make([]byte, 0, 128), encoded == nil)
	dst = wire.AppendInt(wire.AppendInt(dst, slices.Index(kinds, k.kind)), slices.Index(actions, action))
	for _, text := range []string{by, k.node, k.name, k.set, k.claim} {
		dst = wire.AppendString(dst, text)
	}
	dst = packed.AppendLabels(dst, k.labels)
	start := len(dst)
	for _, span := range k.ports {
		dst = wire.AppendInt(wire.AppendInt(dst, int(span.First)), int(span.Last))
	}
	return Announcement(wire.Enclose(append(wire.Enclose(dst, start), encoded...), 0))
}

// keys are what filters know of an object.
type keys struct {
	kind                   api.Kind
	name, node, set, claim string
	labels                 api.Labels
	ports                  []api.Span
}

func keysOf(object api.Object) keys {
	switch o := object.(type) {
	case *api.Server:
		k := keys{kind: api.KindServer, name: o.Name, node: o.Node, set: o.Set, labels: o.Labels, ports: appendSpans(nil, o.Ports)}
		if o.Claim != nil {
			k.claim = o.Claim.ID
		}
		return k
	case *api.Node:
		return keys{kind: api.KindNode, name: o.Name, node: o.Name, labels: o.Labels}
	case *api.Range:
		return keys{kind: api.KindRange, name: o.Name}
	case *api.Placement:
		return keys{kind: api.KindPlacement, name: o.Name, node: o.Node, labels: o.Labels, ports: appendSpans(nil, o.Ports)}
	case *api.Set:
		return keys{kind: api.KindSet, name: o.Name, set: o.Name, labels: o.Labels}
	case *api.Autoscaler:
		return keys{kind: api.KindAutoscaler, name: o.Name, set: o.Name}
	case *api.Service:
		return keys{kind: api.KindService, name: o.Name, labels: o.Labels, ports: nodePortsOf(o)}
	case *api.Team:
		return keys{kind: api.KindTeam, name: o.Name}
	case *api.Member:
		return keys{kind: api.KindMember, name: o.Name}
	default:
		panic(fmt.Sprintf("event: a %T is not announced", object))
	}
}

func nodePortsOf(service *api.Service) (spans []api.Span) {
	add := func(port int) {
		if port != 0 {
			spans = append(spans, api.Span{First: uint16(port), Last: uint16(port)})
		}
	}
	for _, port := range service.Ports {
		add(port.NodePort)
	}
	add(service.HealthCheckNodePort)
	return spans
}

// Count returns the number of its events.
func (a Announcement) Count() (count uint64) {
	for range Run(a).All() {
		count++
	}
	return count
}

// AppendEvents appends its events, given the version and the value of the record that was written.
func (a Announcement) AppendEvents(dst []byte, at int64, version uint64, value string) []byte {
	for one := range Run(a).All() {
		r := wire.NewReader(one)
		isStored, start := r.Bool(), len(dst)
		dst = append(wire.AppendUint(wire.AppendUint(dst, uint64(at)), version), r.Rest()...)
		if isStored {
			dst = append(dst, value...)
		}
		dst = wire.Enclose(dst, start)
	}
	return dst
}
