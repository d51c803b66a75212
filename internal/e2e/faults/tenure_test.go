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
	errSharedPort = errors.New("two tenants share a port")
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
		return fmt.Errorf("%w, with %v of its tenure left", errEndedEarly, latest.to-v.to)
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

// judgeTenants returns each tenant's first anomaly, and each pair that shared a port.
func judgeTenants(visits []visit) (anomalies []error) {
	byNode := map[string][]*tenure{}
	all := biographies(visits)
	for tenant, b := range all {
		var l life
		for i, v := range b {
			if err := l.follow(v); err != nil {
				anomalies = append(anomalies, fmt.Errorf("%+v: %w:%v", tenant, err, b[:i+1]))
				l.tenures = nil
				break
			}
		}
		for _, t := range l.tenures {
			if t.node != "" {
				byNode[t.node] = append(byNode[t.node], t)
			}
		}
	}
	for _, tenures := range byNode {
		for i, a := range tenures {
			for _, b := range tenures[:i] {
				if a.collidesWith(b) {
					anomalies = append(anomalies, fmt.Errorf("%w: %s:%v\n%s:%v", errSharedPort, a.tenant.name, all[a.tenant], b.tenant.name, all[b.tenant]))
				}
			}
		}
	}
	return anomalies
}

func checkTenures(t *testing.T, h *history) {
	t.Helper()
	const mostShown = 5
	if anomalies := judgeTenants(h.visits); len(anomalies) > 0 {
		t.Errorf("%d anomalies, among them:\n%v", len(anomalies), errors.Join(anomalies[:min(len(anomalies), mostShown)]...))
	}
}
