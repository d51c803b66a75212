package sdk

import (
	"cmp"
	"time"

	"github.com/portd/portd/api"
)

// Call is a write by a game, in a form that stays right however late it reaches portd.
// A later agent reads it from an earlier supervisor, so its JSON must stay compatible.
type Call struct {
	Sequence uint64           `json:"sequence"`
	Change   api.ServerChange `json:"change"`
	// At is when a state call was made, and SeenClaim is the time of the claim that the server then had.
	At        time.Time `json:"at,omitzero"`
	SeenClaim time.Time `json:"seenClaim,omitzero"`
	// Replaces names a list whose values give way to the change's AddValues.
	Replaces string `json:"replaces,omitzero"`
}

// offersServer reports whether the call could lead to a claim.
func (c Call) offersServer() bool {
	return c.Change.State == api.ServerReady || c.Change.State == api.ServerReserved
}

// withdrawsServer reports whether the call leaves the server in a state other than Ready.
func (c Call) withdrawsServer() bool {
	return c.Change.State != "" && c.Change.State != api.ServerReady
}

// changeFor returns what the call means for a server, or false for nothing. A change that
// depends on the server's present state has its version as a condition.
func (c Call) changeFor(server api.Server) (api.ServerChange, bool) {
	change := c.Change
	change.Sequence = c.Sequence
	claimedSince := server.Claim != nil && !server.Claim.At.Equal(c.SeenClaim)
	if c.Sequence <= server.Sequence || change.State != "" && server.State.Ended() || c.offersServer() && claimedSince {
		return change, false
	}
	if c.offersServer() {
		change.IfVersion = server.Version
	}
	if change.ReserveFor > 0 {
		waited := api.Duration(max(time.Since(c.At), 0).Truncate(time.Millisecond))
		change.ReserveFor = max(change.ReserveFor-waited, api.Duration(time.Millisecond))
	}
	if c.Replaces != "" {
		list := change.Lists[c.Replaces]
		list.DeleteValues = server.Lists[c.Replaces].Values
		change.Lists, change.IfVersion = map[string]api.ListChange{c.Replaces: list}, server.Version
	}
	if players := change.Players; players != nil && players.Count != nil {
		// The listener has the players' ids, so their number must not be refused.
		capacity := cmp.Or(players.Capacity, new(playersOf(server).Capacity))
		change.Players = &api.PlayersChange{Capacity: players.Capacity, Count: new(min(*players.Count, *capacity))}
	}
	return change, true
}

// applyTo returns a server as portd will have it after the call. With an error, that is as it was.
func (c Call) applyTo(server api.Server) (api.Server, error) {
	change, ok := c.changeFor(server)
	if !ok {
		return server, nil
	}
	next, err := server.Edit(&change)
	if err != nil {
		return server, err
	}
	next.State = cmp.Or(change.State, next.State)
	if c.offersServer() {
		next.Claim = nil
	}
	return next, nil
}

// playersOf returns a server's players. One that does not count them has room for none.
func playersOf(server api.Server) api.Counter { return *cmp.Or(server.Players, &api.Counter{}) }
