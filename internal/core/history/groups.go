package history

import (
	"cmp"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// groupsFor returns, in order, the groups that may have an event which matches a filter.
func groupsFor(c *cluster.Cluster, f *api.EventFilter) (groups []cluster.Group) {
	for _, kind := range api.Kinds() {
		if !mayMatch(kind, f) {
			continue
		}
		switch kind {
		case api.KindLease:
			groups = append(groups, c.ShardsOf(f.Node)...)
		case api.KindNode:
			groups = append(groups, c.ShardsOf(cmp.Or(f.Node, f.Name))...)
		case api.KindServer:
			groups = append(groups, c.ShardsOf(f.Set)...)
		case api.KindSet, api.KindAutoscaler, api.KindPlacement, api.KindService:
			groups = append(groups, c.ShardsOf(cmp.Or(f.Set, f.Name))...)
		case api.KindRange, api.KindTeam, api.KindMember:
			groups = append(groups, cluster.Meta)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// mayMatch reports whether the objects of a kind have all that a filter asks for.
func mayMatch(kind api.Kind, f *api.EventFilter) bool {
	onlyFor := func(given bool, kinds ...api.Kind) bool { return !given || slices.Contains(kinds, kind) }
	return onlyFor(f.Kind != "", f.Kind) &&
		onlyFor(f.ID != "" || f.Action == api.ActionGranted || f.Action == api.ActionEnded, api.KindLease) &&
		onlyFor(f.Claim != "", api.KindServer) &&
		onlyFor(f.Node != "", api.KindLease, api.KindServer, api.KindPlacement, api.KindNode) &&
		onlyFor(f.Set != "", api.KindLease, api.KindServer, api.KindSet, api.KindAutoscaler) &&
		onlyFor(f.Port != 0, api.KindLease, api.KindServer, api.KindPlacement, api.KindService) &&
		(f.Name == "" || kind != api.KindLease)
}
