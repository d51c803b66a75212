package client

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/partition"
)

const (
	// contendedCalls is how many allocates and frees at once make the shards worth knowing.
	contendedCalls = 3
	// surveyPause is the least time between two surveys.
	surveyPause = time.Second
	// rereadAfter is how long the shards are believed. To describe them a member
	// polls all others, whereas an outdated leader only costs a forwarding hop.
	rereadAfter = 10 * time.Second
)

// shardMap is what the client knows of the cluster's shards. It learns in the background, and
// only while calls contend, so no call waits for it and an idle client sends nothing. It may be
// wrong, because any member takes any request.
type shardMap struct {
	client *Client
	// shards is nil until a member has described the cluster.
	shards atomic.Pointer[[]shard]
	// calls counts the allocates and frees in flight.
	calls atomic.Int64
	// outdated is set by a call that a leader has failed, and cleared by the next survey.
	outdated atomic.Bool
	// surveying is true from the start of a survey until the next may start. Whoever sets it owns readAt.
	surveying atomic.Bool
	readAt    time.Time
}

type shard struct {
	id int
	// leader is nil unless it is one of several configured members.
	leader atomic.Pointer[member]
}

// of returns the shard of a node whose name is normalized, or nil if that is unknown.
func (s *shardMap) of(node string) *shard {
	shards := s.shards.Load()
	if shards == nil {
		return nil
	}
	return &(*shards)[partition.Of(node, len(*shards))]
}

// usableLeader returns nil for a leader that would need a probe, which costs more than the hop that it saves.
func (s *shard) usableLeader() *member {
	if s == nil {
		return nil
	}
	if m := s.leader.Load(); m != nil && m.hasAnsweredLately() {
		return m
	}
	return nil
}

// isLostLeader reports whether a failure at a shard's leader suggests that it leads no more.
func isLostLeader(err error) bool {
	return api.IsTransient(err) && !errors.Is(err, api.ErrOverloaded) && !errors.Is(err, context.Canceled)
}

func (s *shardMap) forgetLeader(shard *shard) {
	shard.leader.Store(nil)
	s.outdated.Store(true)
}

// enter counts a call until leave, and returns the count. It starts a survey if calls contend and one is due.
func (s *shardMap) enter() (calls int64) {
	calls = s.calls.Add(1)
	if calls >= contendedCalls && s.surveying.CompareAndSwap(false, true) {
		go func() {
			s.survey(context.Background())
			time.AfterFunc(surveyPause, func() { s.surveying.Store(false) })
		}()
	}
	return calls
}

func (s *shardMap) leave() { s.calls.Add(-1) }

// survey reads the shards if that is due, and probes the leaders that have not answered lately, to make them usable.
func (s *shardMap) survey(ctx context.Context) {
	if s.outdated.Swap(false) || time.Since(s.readAt) >= rereadAfter {
		s.read(ctx)
	}
	shards := s.shards.Load()
	if shards == nil {
		return
	}
	for i := range *shards {
		if m := (*shards)[i].leader.Load(); m != nil && !m.hasAnsweredLately() {
			go s.client.probe(ctx, m)
		}
	}
}

// read makes a single try. If that fails, the next survey makes another.
func (s *shardMap) read(ctx context.Context) {
	c := s.client
	result, _ := c.try(ctx, int(c.preferred.Load()), get("/v1/cluster", nil), 0)
	if api.IsTransient(result.err) {
		s.outdated.Store(true)
		return
	}
	s.readAt = time.Now()
	var cluster api.Cluster
	if result.err != nil || json.Unmarshal(result.answer, &cluster) != nil || len(cluster.Shards) == 0 {
		return
	}
	configured := c.configuredMembers(cluster)
	shards := make([]shard, len(cluster.Shards))
	for id := range shards {
		shards[id].id = id
		shards[id].leader.Store(configured[cluster.Shards[id].Leader])
	}
	s.shards.Store(&shards)
}

// configuredMembers returns, by name, the members whose advertised address the user has given.
// No other address is ever used: it might bypass a proxy, fail TLS, or be unfit for the token.
func (c *Client) configuredMembers(cluster api.Cluster) map[string]*member {
	if len(c.members) == 1 {
		return nil // there is no choice to make
	}
	byName := map[string]*member{}
	for _, described := range cluster.Members {
		for _, m := range c.members {
			if strings.EqualFold(m.hostPort, described.Address) {
				byName[described.Name] = m
			}
		}
	}
	return byName
}
