package faults

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

const forever = time.Duration(math.MaxInt64)

var (
	errEndedEarly = errors.New("it ended early")
	errReturned   = errors.New("it exists, though it had ended or was refused")
	errRenumbered = errors.New("its ports changed")
	errLeftNode   = errors.New("it left its node")
	errSharedPort = errors.New("two holders share a port")
)

// tenure is a time in which a tenant must exist: from the answer to a claim until
// the sending of a release, or a TTL after the sending of the last answered
// claim. A slow machine only shortens it, so no verdict depends on speed.
type tenure struct {
	span
	holding
	tenant  tenant
	boundAt time.Duration // when an answer first showed its node
}

// observe takes in an answer that shows the tenant during the tenure.
func (t *tenure) observe(v visit) error {
	switch {
	case !slices.Equal(v.ports, t.ports):
		return errRenumbered
	case t.node == "":
		t.node, t.boundAt = v.node, v.to
	case v.node != t.node && (v.node != "" || v.from > t.boundAt):
		return errLeftNode
	}
	return nil
}

func (t *tenure) collidesWith(other *tenure) bool {
	return max(t.boundAt, other.boundAt) < min(t.to, other.to) &&
		slices.ContainsFunc(t.ports, func(port int) bool { return slices.Contains(other.ports, port) })
}

// life is what a tenant's visits so far imply.
type life struct {
	tenures []*tenure
	// exists is what the latest answer said.
	exists bool
	// claimAdrift says that a claim may yet land, and so bring the tenant back at any time.
	claimAdrift bool
}

func (l *life) follow(v visit) error {
	latest := new(tenure)
	if len(l.tenures) > 0 {
		latest = l.tenures[len(l.tenures)-1]
	}
	during := v.to < latest.to

	switch {
	case v.finding == noEffect:
		return nil
	case v.finding == uncertain:
		l.claimAdrift = l.claimAdrift || v.verb == claim
	case v.finding == absent && v.from < latest.from:
		// One of two claims at once was refused before the other was granted.
	case v.finding == absent && during:
		return errEndedEarly
	case v.finding == absent:
		l.exists = false
	case v.verb == claim:
		if l.exists = true; !during {
			latest = &tenure{span: span{from: v.to}, holding: holding{ports: v.ports}, tenant: v.tenant}
			l.tenures = append(l.tenures, latest)
		}
		if latest.to = max(latest.to, v.from+v.tenant.ttl); v.tenant.ttl == 0 {
			latest.to = forever
		}
		return latest.observe(v)
	case !l.exists && !l.claimAdrift:
		return errReturned
	case v.verb == look && during:
		return latest.observe(v)
	}

	if v.verb == release {
		latest.to, l.exists = min(latest.to, v.from), l.exists && !v.answered()
	}
	return nil
}

// tenuresOf returns the tenures of all tenants without an anomaly, and the first anomaly of each of the others.
func tenuresOf(all map[tenant]biography) (tenures []*tenure, anomalies []error) {
	for tenant, b := range all {
		var l life
		for i, v := range b {
			if err := l.follow(v); err != nil {
				anomalies = append(anomalies, fmt.Errorf("%+v: %w:%v", tenant, err, b[:i+1]))
				l.tenures = nil
				break
			}
		}
		tenures = append(tenures, l.tenures...)
	}
	return tenures, anomalies
}

// judgeTenants returns each tenant's first anomaly, and each pair that shared a port.
func judgeTenants(visits []visit, inventories []inventory) []error {
	all := biographies(visits)
	tenures, anomalies := tenuresOf(all)
	byNode := map[string][]*tenure{}
	for _, t := range tenures {
		if t.node != "" {
			byNode[t.node] = append(byNode[t.node], t)
		}
	}
	services := byNode[everyNode]
	for node, tenures := range byNode {
		for i, a := range tenures {
			rivals := tenures[:i]
			if node != everyNode {
				rivals = slices.Concat(rivals, services)
			}
			for _, b := range rivals {
				if a.collidesWith(b) {
					anomalies = append(anomalies, fmt.Errorf("%w: %s:%v\n%s:%v", errSharedPort, a.tenant.name, all[a.tenant], b.tenant.name, all[b.tenant]))
				}
			}
		}
	}
	for _, inv := range inventories {
		if err := inv.conflict(services); err != nil {
			anomalies = append(anomalies, err)
		}
	}
	return anomalies
}

// report fails the test with the first few anomalies of each kind.
func report(t *testing.T, anomalies []error) {
	t.Helper()
	const mostShown = 3
	seen := map[error]int{}
	for _, anomaly := range anomalies {
		kind := errors.Unwrap(anomaly)
		if seen[kind]++; seen[kind] <= mostShown {
			t.Errorf("one of %d anomalies: %v", len(anomalies), anomaly)
		}
	}
}
