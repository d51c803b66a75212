package serverset

import (
	"strconv"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
)

// A claim's id holds its server for as long as that stays Allocated. The id of the claim that made it
// Allocated is stored in the server, so that the usual claim writes one record. Any other id has a record of its own.

const (
	// autoIDLifetime is how long an id that a client made up is remembered. It has to outlast only that client's retries.
	autoIDLifetime = 10 * time.Minute
	// autoIDPeriod is how long such ids share one timer, and so how much longer they may be remembered.
	autoIDPeriod = time.Second
)

// teamMark stands between a claim's id and the name of its team. No id has it.
const teamMark = "\n"

// idWithin returns the id under which a claim of a team, or with "" of none, is remembered. So each team's ids are its own.
func idWithin(team, id string) string {
	if team == "" || id == "" {
		return id
	}
	return id + teamMark + team
}

// claimID returns the id under which the server's last claim is remembered, or "".
func (s *server) claimID() string {
	if s.Claim == nil {
		return ""
	}
	return idWithin(s.ClaimTeam, s.Claim.ID)
}

func isAutoID(id string) bool { return strings.HasPrefix(id, api.AutoClaimPrefix) }

// autoIDs is what a set needs to start the timers of the made-up ids that are stored in its servers.
type autoIDs struct {
	// untimed says that the present batch has stored one.
	untimed bool
	// timer is the latest, and began is when the first id that it covers was stored.
	timer timerKey
	began time.Time
}

// heldBy returns the server that a claim's id holds, or nil. The set may be nil.
func (set *setState) heldBy(id string) *api.Server {
	if set == nil {
		return nil
	}
	if earlier, repeated := set.claims[id]; repeated && !set.hasForgotten(id, earlier) {
		return &set.servers[earlier.Server].Server
	}
	return nil
}

func (set *setState) hasForgotten(id string, made claim) bool {
	return made.inServer && isAutoID(id) && parseVersion(made.AllocatedAt) <= set.ForgottenUpTo
}

// hasRecord reports whether an id holds a server by a record of its own. The set may be nil.
func (set *setState) hasRecord(id string) bool {
	return set.heldBy(id) != nil && !set.claims[id].inServer
}

// keepID follows the claim of a server, which has been saved.
func (c *controller) keepID(set *setState, id string, s *server) {
	if id == s.FirstID && s.AllocatedAt == s.Version {
		set.rememberFirstID(s)
		set.autoIDs.untimed = set.autoIDs.untimed || isAutoID(id)
		return
	}
	made := claim{Server: s.Name, AllocatedAt: s.AllocatedAt}
	set.remember(id, made)
	write := claimKind.Put(object.Stored[claim]{Name: within(set.Name, id), Value: made})
	if isAutoID(id) {
		write.Alarm = new(autoIDLifetime)
	}
	c.write(write)
}

func (set *setState) rememberFirstID(s *server) {
	made := claim{Server: s.Name, AllocatedAt: s.AllocatedAt, inServer: true}
	if s.FirstID != "" && !set.hasForgotten(s.FirstID, made) {
		set.remember(s.FirstID, made)
	}
}

func (set *setState) remember(id string, c claim) {
	set.forget(id)
	set.claims[id] = c
	if c.inServer {
		set.firstIDs[c.Server] = id
		return
	}
	if set.claimIDs[c.Server] == nil {
		set.claimIDs[c.Server] = nameSet{}
	}
	set.claimIDs[c.Server].put(id, true)
}

func (set *setState) forget(id string) {
	if earlier, known := set.claims[id]; known {
		if earlier.inServer {
			delete(set.firstIDs, earlier.Server)
		}
		delete(set.claimIDs[earlier.Server], id)
		delete(set.claims, id)
	}
}

// timeAutoIDs ends a batch that has changed a set. The timer's subject is the version up to which it forgets.
func (c *controller) timeAutoIDs(set *setState) {
	ids := &set.autoIDs
	if !ids.untimed {
		return
	}
	if time.Since(ids.began) < autoIDPeriod {
		c.stopTimer(set, ids.timer)
	} else {
		ids.began = time.Now()
	}
	ids.untimed, ids.timer = false, timerKey{autoIDTimer, strconv.FormatUint(set.Changes, 10)}
	c.startTimer(set, ids.timer, autoIDLifetime)
}

// forgetAutoIDs answers a timer of [controller.timeAutoIDs]. Users see no change, so the set keeps its version.
func (c *controller) forgetAutoIDs(set *setState, upTo string) {
	set.ForgottenUpTo = max(set.ForgottenUpTo, parseVersion(upTo))
	c.changed[set] = struct{}{}
}

// forgetClaim takes the name of a claim's record.
func (c *controller) forgetClaim(name string) {
	setName, id, _ := strings.Cut(name, "/")
	if set := c.sets[setName]; set.hasRecord(id) {
		set.forget(id)
	}
	c.erase(string(claimKind), name)
}

// lapseClaims forgets the claims of a server. Their records go as batches have room.
func (c *controller) lapseClaims(set *setState, server string) {
	set.forget(set.firstIDs[server])
	for id := range set.claimIDs[server] {
		c.lapsedClaims = append(c.lapsedClaims, within(set.Name, id))
		delete(set.claims, id)
	}
	delete(set.claimIDs, server)
	c.stopTimer(set, timerKey{confirmTimer, server})
}

func (c *controller) dropLapsedClaims() {
	for ; len(c.lapsedClaims) > 0 && !c.full(); c.lapsedClaims = c.lapsedClaims[1:] {
		name, id, _ := strings.Cut(c.lapsedClaims[0], "/")
		if !c.sets[name].hasRecord(id) { // else the id has been used again
			c.erase(string(claimKind), c.lapsedClaims[0])
		}
	}
}
