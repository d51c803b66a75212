package faults

import (
	"errors"
	"testing"
	"time"
)

func TestTenuresTellAnomaliesFromDoubt(t *testing.T) {
	var (
		a, b, brief = tenant{name: "a"}, tenant{name: "b"}, tenant{name: "brief", ttl: 10 * time.Second}
		pending     = holding{"", []int{7000}}
		bound       = holding{"m0", []int{7000}}
		nowhere     holding
	)
	// Each visit takes a second.
	at := func(second time.Duration, who tenant, what verb, found finding, where holding) visit {
		return visit{span: span{second * time.Second, (second + 1) * time.Second}, tenant: who, verb: what, finding: found, holding: where}
	}
	claimed, leased := at(0, a, claim, present, bound), at(0, brief, claim, present, bound)
	for _, c := range []struct {
		name   string
		want   error
		visits []visit
	}{
		{"a move", nil, []visit{at(0, a, claim, present, pending), at(2, a, look, present, bound)}},
		{"a move between two claims at once", nil, []visit{claimed, at(0, a, claim, present, pending)}},
		{"a refusal beside a grant", nil, []visit{claimed, at(0, a, claim, absent, nowhere), at(2, a, look, present, bound)}},
		{"an end after the TTL", nil, []visit{leased, at(9, brief, look, absent, nowhere)}},
		{"an uncertain renewal that never lands", nil, []visit{leased, at(5, brief, claim, uncertain, nowhere), at(11, brief, look, absent, nowhere)}},
		{"a port passed on by an uncertain release", nil, []visit{claimed, at(2, a, release, uncertain, nowhere), at(4, b, claim, present, bound)}},
		{"an uncertain claim that lands after a release", nil, []visit{
			at(0, a, claim, uncertain, nowhere), at(2, a, release, absent, nowhere), at(4, a, look, present, bound),
		}},

		{"an end before the TTL", errEndedEarly, []visit{leased, at(8, brief, look, absent, nowhere)}},
		{"a lost renewal", errEndedEarly, []visit{leased, at(5, brief, claim, present, bound), at(11, brief, look, absent, nowhere)}},
		{"a refused release that lands", errEndedEarly, []visit{claimed, at(2, a, release, noEffect, nowhere), at(4, a, look, absent, nowhere)}},
		{"a release that is undone", errReturned, []visit{claimed, at(2, a, release, present, nowhere), at(4, a, look, present, bound)}},
		{"a refused claim that lands", errReturned, []visit{at(0, a, claim, noEffect, nowhere), at(2, a, look, present, bound)}},
		{"a move to other ports", errRenumbered, []visit{at(0, a, claim, present, pending), at(2, a, look, present, holding{"m0", []int{7001}})}},
		{"a move between real nodes", errLeftNode, []visit{claimed, at(2, a, claim, present, holding{"m1", []int{7000}})}},
		{"a move back to pending", errLeftNode, []visit{claimed, at(2, a, look, present, pending)}},
		{"a port granted twice", errSharedPort, []visit{claimed, at(2, b, claim, present, bound)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := errors.Join(judgeTenants(c.visits, nil)...); !errors.Is(got, c.want) {
				t.Errorf("the verdict is %v, want %v", got, c.want)
			}
		})
	}
}
