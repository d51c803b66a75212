package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

// tenant is a holder of ports that can change with no request, by ending or
// moving. So it is judged by tenures and not by the model. Its name is never
// reused, and one client at a time makes its visits.
type tenant struct {
	name string
	kind kind
	ttl  time.Duration // 0 is for ever
}

type kind string

const (
	leaseKind     kind = "lease" // with a TTL
	placementKind kind = "placement"
	serviceKind   kind = "service"
	matchKind     kind = "match" // a claimed server
)

type verb string

const (
	claim   verb = "claim" // creates or renews
	look    verb = "look"
	release verb = "release"
)

// finding is what a visit learnt. A release that ended its tenant found it present.
type finding string

const (
	present   finding = "present"
	absent    finding = "absent"
	noEffect  finding = "no effect"
	uncertain finding = "uncertain"
)

// holding is where a tenant is. A pending placement has no node.
type holding struct {
	node  string
	ports []int
}

// visit is one request about a tenant, and what came of it.
type visit struct {
	span
	holding
	tenant  tenant
	verb    verb
	member  int
	finding finding
	err     error
}

func (v visit) answered() bool { return v.finding == present || v.finding == absent }

func (v visit) String() string {
	var detail any = v.holding
	if v.err != nil {
		detail = v.err
	}
	return fmt.Sprintf("%.3fs-%.3fs %s through %s: %s %v", v.from.Seconds(), v.to.Seconds(), v.verb, portdtest.NameOf(v.member), v.finding, detail)
}

// biography is one tenant's visits, in the order of their answers.
type biography []visit

func biographies(visits []visit) map[tenant]biography {
	all := map[tenant]biography{}
	for _, v := range visits {
		all[v.tenant] = append(all[v.tenant], v)
	}
	for _, b := range all {
		slices.SortStableFunc(b, func(a, b visit) int { return cmp.Compare(a.to, b.to) })
	}
	return all
}

// String leaves out the middle of each run of like visits.
func (b biography) String() string {
	alike := func(i, j int) bool {
		return b[i].verb == b[j].verb && b[i].finding == b[j].finding && b[i].node == b[j].node
	}
	var text strings.Builder
	for i, v := range b {
		if i == 0 || i == len(b)-1 || !alike(i-1, i) || !alike(i, i+1) {
			fmt.Fprintf(&text, "\n\t%v", v)
		}
	}
	return text.String()
}
