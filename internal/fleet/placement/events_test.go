package placement

import (
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

const storedVersion, requestToken = 7, 99

// leaseOn returns a lease of the placement a. Nodes whose names start with v are virtual.
func leaseOn(node string, serial uint64) *raftfsm.Owned {
	return &raftfsm.Owned{
		Lease:   api.Lease{Node: node, ID: api.PlacementPrefix + "a", Serial: serial, CreatedAt: time.Unix(int64(serial), 0)},
		Virtual: strings.HasPrefix(node, "v"),
	}
}

func granted(lease *raftfsm.Owned, token uint64) scheduler.Event {
	return scheduler.Event{Lease: scheduler.RefOf(lease.Lease), Granted: lease, Token: token}
}

func restored(lease *raftfsm.Owned) scheduler.Event {
	copied := *lease
	copied.Restored = true
	return granted(&copied, 0)
}

func ended(lease *raftfsm.Owned) scheduler.Event {
	return scheduler.Event{Lease: scheduler.RefOf(lease.Lease)}
}

// placedOn returns a placement as it is read, and deadOn one whose lease has ended.
func placedOn(lease *raftfsm.Owned) found {
	return found{object.Stored[record]{Name: "a", Version: storedVersion, Value: record{Lease: scheduler.RefOf(lease.Lease)}}, lease}
}

func deadOn(lease *raftfsm.Owned) found { return found{Stored: placedOn(lease).Stored} }

// summary names each decision, and the node of the lease that it is about.
func summary(u *update) string {
	var words []string
	if u.changed {
		words = append(words, "write:"+u.Value.Lease.Node)
	}
	for _, lease := range u.spare {
		words = append(words, "free:"+lease.Node)
	}
	if want, _ := u.want(); want.Moves > 0 {
		words = append(words, "move:"+want.From)
	}
	switch {
	case u.refusal != nil:
		words = append(words, string(api.AsError(u.refusal).Code))
	case u.answered && u.outcome().Overtaken:
		words = append(words, "overtaken")
	case u.answered:
		words = append(words, "created")
	}
	return strings.Join(words, " ")
}

func TestWhatEventsMakeOfAPlacement(t *testing.T) {
	type events = []scheduler.Event
	n1, n2, v1 := leaseOn("n1", 1), leaseOn("n2", 2), leaseOn("v1", 3)
	refused := func(code api.Code, token uint64) scheduler.Event {
		return scheduler.Event{Refused: api.Errorf(code, "no"), Token: token}
	}
	for name, test := range map[string]struct {
		before found
		events events
		want   string
	}{
		"a grant":                         {found{}, events{granted(n1, requestToken)}, "write:n1 created"},
		"a virtual grant":                 {found{}, events{granted(v1, requestToken)}, "write:v1 move:v1 created"},
		"a second grant":                  {found{}, events{granted(n1, requestToken), granted(n2, requestToken)}, "write:n1 free:n2 created"},
		"a grant for an earlier request":  {found{}, events{granted(n1, 5)}, "free:n1"},
		"a grant after another's":         {deadOn(n2), events{granted(n1, requestToken)}, "free:n1 overtaken"},
		"a grant after the record's end":  {deadOn(n2), events{ended(n2), granted(n1, requestToken)}, "write:n1 created"},
		"a refusal":                       {found{}, events{refused(api.ErrNoNodeFits, requestToken)}, "no_node_fits"},
		"a refusal of an earlier request": {found{}, events{refused(api.ErrNoNodeFits, 5)}, ""},
		"an adopted lease in the way":     {found{}, events{refused(api.ErrIDConflict, requestToken)}, "conflict"},
		"the end of its lease":            {deadOn(n1), events{ended(n1)}, "write:"},
		"the end of an earlier lease":     {deadOn(n1), events{ended(leaseOn("n1", 9))}, ""},
		"a listing of its virtual lease":  {deadOn(v1), events{granted(v1, 0)}, "move:v1"},
		"a move":                          {placedOn(v1), events{granted(n1, storedVersion)}, "write:n1 free:v1"},
		"a move after its lease's end":    {deadOn(v1), events{granted(n1, storedVersion)}, "free:n1"},
		"a listing revives no move":       {deadOn(v1), events{granted(v1, 0), granted(n1, storedVersion)}, "free:n1 move:v1"},
		"a second move":                   {placedOn(v1), events{granted(n1, storedVersion), granted(n2, storedVersion)}, "write:n1 free:v1 free:n2"},

		"restored without a record":       {found{}, events{restored(n1)}, "write:n1 overtaken"},
		"restored on a virtual node":      {found{}, events{restored(v1), refused(api.ErrNeedsSync, requestToken)}, "write:v1 move:v1 overtaken"},
		"restored with an older record":   {deadOn(n1), events{restored(n2), ended(n1)}, "write:n2 overtaken"},
		"restored before a move's record": {placedOn(v1), events{restored(v1), restored(n1)}, "write:n1 free:v1 overtaken"},
		"restored before a move's free":   {placedOn(n1), events{restored(v1)}, "free:v1"},
		"restored twice, maybe in use":    {placedOn(n1), events{restored(n2)}, ""},
		"the newest real one wins":        {found{}, events{restored(v1), restored(n1), restored(n2)}, "write:n2 free:v1 overtaken"},
		"in whatever order":               {found{}, events{restored(n2), restored(n1), restored(v1)}, "write:n2 free:v1 overtaken"},
	} {
		u := &update{found: test.before, events: test.events, request: &request{token: requestToken}}
		u.decide()
		portdtest.Equal(t, name, summary(u), test.want)
	}
}

func TestAMoveThatCrossesWithADeleteFreesBothLeases(t *testing.T) {
	u := &update{found: placedOn(leaseOn("v1", 1)), events: []scheduler.Event{granted(leaseOn("n1", 2), storedVersion)}}
	u.decide()
	u.written(raftfsm.Result{})
	portdtest.Equal(t, "the decisions", summary(u), "write: free:v1 free:n1")
}

func TestARecoveredRecordAnswersItsRequest(t *testing.T) {
	request := api.Placement{Name: "a", Ports: []api.Port{{PortPolicy: api.Dynamic}}, Scheduling: api.Distributed, NodeSelector: api.Labels{"zone": "a"}}
	lease := leaseOn("n2", 2)
	lease.Lease.Ports = []api.Port{{PortPolicy: api.Dynamic, HostPort: 10}}
	recovered := recoverRecord("a", lease)
	portdtest.Equal(t, "it answers its request", recovered.answers(request), true)
	request.Ports[0].Count = 2
	portdtest.Equal(t, "it answers another", recovered.answers(request), false)
}
