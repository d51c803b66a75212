package member

import (
	"cmp"
	"slices"
)

// plan changes the holders as little as it takes to give each shard its
// replicas, and to spread replicas and leaders evenly. Only live members are
// given anything new, so a shard may be left short. A dead member keeps what it
// has until it is removed or [Layout.heal] takes it: it may well come back.
func (l *Layout) plan(alive func(id string) bool) {
	for shard := range l.Holders {
		l.Holders[shard] = slices.DeleteFunc(l.Holders[shard], func(id string) bool { return !l.isStaying(id) })
	}
	live := slices.DeleteFunc(l.staying(), func(id string) bool { return !alive(id) })
	l.fill(live)
	for l.moveReplica(live) {
	}
	for l.moveLeader(alive) {
	}
}

// count returns how many shards each member holds, and how many it should lead.
func (l *Layout) count() (held, led map[string]int) {
	held, led = map[string]int{}, map[string]int{}
	for _, holders := range l.Holders {
		for place, id := range holders {
			held[id]++
			if place == 0 {
				led[id]++
			}
		}
	}
	return held, led
}

func byCount(counts map[string]int) func(a, b string) int {
	return func(a, b string) int { return cmp.Compare(counts[a], counts[b]) }
}

func (l *Layout) fill(live []string) {
	held, _ := l.count()
	for shard := range l.Holders {
		for _, id := range slices.SortedStableFunc(slices.Values(live), byCount(held)) {
			if len(l.Holders[shard]) < l.Replicas && !slices.Contains(l.Holders[shard], id) {
				l.Holders[shard] = append(l.Holders[shard], id)
				held[id]++
			}
		}
	}
}

// moveReplica moves one replica from the fullest member to the emptiest, if
// they are two or more apart. It takes from a shard that the fullest should not
// lead, if there is one, so that leaders stay put.
func (l *Layout) moveReplica(live []string) (moved bool) {
	if len(live) == 0 {
		return false
	}
	held, _ := l.count()
	from, to := slices.MaxFunc(live, byCount(held)), slices.MinFunc(live, byCount(held))
	if held[from]-held[to] < 2 {
		return false
	}
	var choice *string
	for _, holders := range l.Holders {
		if place := slices.Index(holders, from); place >= 0 && !slices.Contains(holders, to) && (choice == nil || place > 0) {
			choice = &holders[place]
		}
	}
	*choice = to // from holds more shards than to, so one of them lacks to
	return true
}

// moveLeader gives one shard to a live holder that leads two or more fewer.
func (l *Layout) moveLeader(alive func(id string) bool) (moved bool) {
	_, led := l.count()
	for _, holders := range l.Holders {
		live := slices.DeleteFunc(slices.Clone(holders), func(id string) bool { return !alive(id) })
		if len(live) == 0 {
			continue
		}
		idlest := slices.Index(holders, slices.MinFunc(live, byCount(led)))
		if led[holders[0]]-led[holders[idlest]] >= 2 {
			holders[0], holders[idlest] = holders[idlest], holders[0]
			return true
		}
	}
	return false
}
