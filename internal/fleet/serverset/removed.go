package serverset

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
)

// A removed server stays readable by name for a while, as SET/SERVER, even if its set has gone too.
const removedKind object.Kind[*server] = "removed"

// retention is how many of a set's removed servers are kept, and for how long.
type retention struct {
	servers int
	time    time.Duration
}

var (
	usualRetention = retention{100, 24 * time.Hour}
	// Protected servers that were lost with their nodes are kept apart and for longer, so that their agents can take them back.
	lostRetention = retention{10000, 30 * 24 * time.Hour}
)

// removedServers are those of one set, oldest first.
type removedServers struct {
	usual, lost []*server
	// unwritten are those of the present batch. A large scale-down pushes most of them out before its end.
	unwritten nameSet
}

func (r *removedServers) listOf(s *server) (*[]*server, retention) {
	if s.Lost != nil {
		return &r.lost, lostRetention
	}
	return &r.usual, usualRetention
}

func (c *controller) removedOf(set string) *removedServers {
	if c.removed[set] == nil {
		c.removed[set] = &removedServers{unwritten: nameSet{}}
	}
	return c.removed[set]
}

func (c *controller) loadRemoved(all []*server) {
	slices.SortFunc(all, func(a, b *server) int { return cmp.Compare(a.versionNumber(), b.versionNumber()) })
	for _, s := range all {
		list, _ := c.removedOf(s.Set).listOf(s)
		*list = append(*list, s)
	}
}

// keepRemoved keeps a server that has just been removed, in place of the oldest.
func (c *controller) keepRemoved(s *server) {
	removed := c.removedOf(s.Set)
	list, kept := removed.listOf(s)
	*list = append(*list, s)
	removed.unwritten.put(s.Name, true)
	c.removing[removed] = struct{}{}
	c.bytes += s.size
	if len(*list) > kept.servers {
		oldest := (*list)[0]
		*list = (*list)[1:]
		c.eraseRemoved(removed, oldest)
	}
}

func (c *controller) eraseRemoved(removed *removedServers, s *server) {
	if removed.unwritten.has(s.Name) {
		delete(removed.unwritten, s.Name)
		c.bytes -= s.size
	} else {
		c.erase(string(removedKind), within(s.Set, s.Name))
	}
}

// writeRemoved ends a batch in which a set's servers were removed.
func (c *controller) writeRemoved(removed *removedServers) {
	for _, list := range [][]*server{removed.usual, removed.lost} {
		for _, s := range slices.Backward(list) {
			if !removed.unwritten.has(s.Name) {
				break
			}
			_, kept := removed.listOf(s)
			write := removedKind.Put(object.Stored[*server]{Name: within(s.Set, s.Name), Value: s})
			write.Alarm = &kept.time
			c.write(write)
		}
	}
	clear(removed.unwritten)
}

// findLost returns a removed server that its agent may take back, or nil.
func (c *controller) findLost(ref serverRef) *server {
	if removed := c.removed[ref.Set]; removed != nil {
		if at := slices.IndexFunc(removed.lost, func(s *server) bool { return s.Name == ref.Server }); at >= 0 {
			return removed.lost[at]
		}
	}
	return nil
}

// forgetRemoved takes the name of a removed server's record.
func (c *controller) forgetRemoved(name string) {
	set, serverName, _ := strings.Cut(name, "/")
	removed := c.removedOf(set)
	for _, list := range []*[]*server{&removed.usual, &removed.lost} {
		if at := slices.IndexFunc(*list, func(s *server) bool { return s.Name == serverName }); at >= 0 {
			c.eraseRemoved(removed, (*list)[at])
			*list = slices.Delete(*list, at, at+1)
		}
	}
	if len(removed.usual)+len(removed.lost) > 0 {
		return
	}
	delete(c.removed, set)
	if c.sets[set] == nil {
		for _, reason := range api.EndReasons() {
			c.endings.DeleteLabelValues(set, string(reason))
		}
	}
}
