package event

import (
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
)

// Show returns an event that has a Kind as the API shows it. A node lacks the number of its shard.
func (e *Event) Show() (api.ChangeEvent, error) {
	shown := api.ChangeEvent{Time: time.UnixMilli(e.Time).UTC(), Kind: e.Kind, Action: e.Action, Reason: e.Reason, By: e.By}
	if e.Kind == api.KindLease {
		shown.Object = new(e.lease())
		return shown, nil
	}
	shown.Object = e.Kind.New()
	if err := json.Unmarshal([]byte(e.object), shown.Object); err != nil {
		return shown, fmt.Errorf("decode the event of the %s %s: %w", e.Kind, e.Name, err)
	}
	if version := recordVersionOf(shown.Object); version != nil {
		*version = strconv.FormatUint(e.version, 10)
	}
	return shown, nil
}

// recordVersionOf returns the version of an object, if that is its record's, which is not known before the write.
func recordVersionOf(object api.Object) *string {
	switch o := object.(type) {
	case *api.Range:
		return &o.Version
	case *api.Placement:
		return &o.Version
	case *api.Autoscaler:
		return &o.Version
	case *api.Service:
		return &o.Version
	case *api.Team:
		return &o.Version
	default:
		return nil
	}
}

func (e *Event) lease() api.Lease {
	lease := packed.Lease(e.object).Unpack(e.Node)
	if e.Action == api.ActionEnded {
		lease.ExpiresIn = 0
	}
	return lease
}

// Holding returns the lease of an event that has ended it.
func (e *Event) Holding() api.Holding {
	return api.Holding{
		Lease: e.lease(), By: packed.Lease(e.object).Header().By,
		EndedAt: time.UnixMilli(e.Time).UTC(), Reason: e.Reason, EndedBy: e.By,
	}
}
