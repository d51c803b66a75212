package history

import (
	"math"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/event"
)

// merge takes up to limit events from the groups' parts: those of each group in order, and otherwise by time. It returns
// the place that the reader then has in each group, and whether there may be more events already.
func merge(parts []groupEvents, limit int) (taken []event.Raw, places []place, more bool) {
	left := make([][]event.Raw, len(parts))
	for i, part := range parts {
		left[i] = slices.Collect(event.Run(part.Events).All())
		places, more = append(places, placeAfter(part.After)), more || part.More
	}
	for len(taken) < limit {
		first := earliest(left)
		if first < 0 {
			break
		}
		numbers := parts[first].Numbers
		places[first] = placeAfter(numbers[len(numbers)-len(left[first])])
		taken, left[first] = append(taken, left[first][0]), left[first][1:]
		if len(left[first]) == 0 && parts[first].More {
			break // its next event may be older than those of the others
		}
	}
	for i, part := range parts {
		if len(left[i]) == 0 {
			places[i] = placeAfter(part.Reached)
		} else {
			more = true
		}
	}
	return taken, places, more
}

// mergeNewest returns up to count of the newest events of the groups' parts. It leaves out those that are older
// than a part which was cut short, as that group may have had newer ones.
func mergeNewest(parts []groupEvents, count int) []event.Raw {
	var since int64
	for i := range parts {
		for oldest := range event.Run(parts[i].Events).All() {
			if parts[i].More {
				since = max(since, oldest.Time())
			}
			break
		}
		parts[i].More = false
	}
	all, _, _ := merge(parts, math.MaxInt)
	all = slices.DeleteFunc(all, func(raw event.Raw) bool { return raw.Time() < since })
	return all[max(len(all)-count, 0):]
}

// earliest returns the place of the list whose first event is the oldest, or -1 if all are empty.
func earliest(lists [][]event.Raw) (first int) {
	first = -1
	for i, list := range lists {
		if len(list) > 0 && (first < 0 || list[0].Time() < lists[first][0].Time()) {
			first = i
		}
	}
	return first
}

func (h *History) show(events []event.Raw) (_ []api.ChangeEvent, err error) {
	shown := make([]api.ChangeEvent, len(events))
	var e event.Event
	for i, raw := range events {
		e.Read(raw)
		if shown[i], err = e.Show(); err != nil {
			return nil, err
		}
		if node, isNode := shown[i].Object.(*api.Node); isNode {
			node.Status.Shard = int(h.Cluster.ShardOf(node.Name))
		}
	}
	return shown, nil
}
