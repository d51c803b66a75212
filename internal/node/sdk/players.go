package sdk

import (
	"context"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
)

// The calls of agones.dev.sdk.alpha.SDK. The listener keeps the players' ids, and portd their
// number. The list of ids is replaced and never changed, since answers share it.

// maxPlayerBytes bounds the ids together, all of which are in each answer of a watch.
const maxPlayerBytes = api.MaxListBytes

// countPlayers returns the call that tells portd their number. The caller holds the lock.
func (l *Listener) countPlayers(capacity *int64) *Call {
	return &Call{Change: api.ServerChange{Players: &api.PlayersChange{Capacity: capacity, Count: new(int64(len(l.players)))}}}
}

func (l *Listener) playerConnect(ctx context.Context, player *agones.PlayerID) (*agones.Bool, error) {
	changed := &agones.Bool{}
	_, err := l.submit(ctx, refused, func(shown api.Server) (*Call, error) {
		bytes := len(player.PlayerID)
		for _, id := range l.players {
			bytes += len(id)
		}
		switch capacity := playersOf(shown).Capacity; {
		case slices.Contains(l.players, player.PlayerID):
			return nil, nil
		case int64(len(l.players)) >= capacity:
			return nil, agones.Errorf(refused, "the server is full: its capacity of players is %d", capacity)
		case bytes > maxPlayerBytes:
			return nil, agones.Errorf(refused, "the players' ids would be over the limit of %d bytes in all", maxPlayerBytes)
		}
		l.players, changed.Bool = append(slices.Clip(l.players), player.PlayerID), true
		return l.countPlayers(nil), nil
	})
	return changed, err
}

func (l *Listener) playerDisconnect(ctx context.Context, player *agones.PlayerID) (*agones.Bool, error) {
	changed := &agones.Bool{}
	_, err := l.submit(ctx, refused, func(api.Server) (*Call, error) {
		at := slices.Index(l.players, player.PlayerID)
		if at < 0 {
			return nil, nil
		}
		l.players, changed.Bool = slices.Concat(l.players[:at], l.players[at+1:]), true
		return l.countPlayers(nil), nil
	})
	return changed, err
}

func (l *Listener) setPlayerCapacity(ctx context.Context, capacity *agones.Count) (*agones.Empty, error) {
	_, err := l.submit(ctx, refused, func(api.Server) (*Call, error) { return l.countPlayers(&capacity.Count), nil })
	return &agones.Empty{}, err
}

func (l *Listener) getPlayerCapacity(context.Context, *agones.Empty) (*agones.Count, error) {
	return &agones.Count{Count: playersOf(l.server()).Capacity}, nil
}

func (l *Listener) connectedPlayers() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.players
}

func (l *Listener) getPlayerCount(context.Context, *agones.Empty) (*agones.Count, error) {
	return &agones.Count{Count: int64(len(l.connectedPlayers()))}, nil
}

func (l *Listener) isPlayerConnected(_ context.Context, player *agones.PlayerID) (*agones.Bool, error) {
	return &agones.Bool{Bool: slices.Contains(l.connectedPlayers(), player.PlayerID)}, nil
}

func (l *Listener) getConnectedPlayers(context.Context, *agones.Empty) (*agones.PlayerIDList, error) {
	return &agones.PlayerIDList{List: l.connectedPlayers()}, nil
}
