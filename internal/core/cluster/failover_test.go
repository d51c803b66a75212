package cluster

import (
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

func TestOneWitnessNominatesTheLongestLogOfAMajority(t *testing.T) {
	at := func(replica raft.ServerID, stored uint64) witness { return witness{Replica: replica, Stored: stored} }
	for name, test := range map[string]struct {
		voters    string
		witnesses []witness
		want      []raft.ServerID
	}{
		"equal logs":               {"abc", []witness{at("b", 5), at("a", 5)}, []raft.ServerID{"b nominates a"}},
		"a longer log":             {"abc", []witness{at("a", 5), at("b", 6)}, []raft.ServerID{"a nominates b"}},
		"one that is cut off":      {"abc", []witness{at("a", 5)}, nil},
		"one that has no vote":     {"abc", []witness{at("a", 5), at("e", 5)}, nil},
		"two of five":              {"abcde", []witness{at("a", 5), at("b", 5)}, nil},
		"four of five":             {"abcde", []witness{at("a", 5), at("b", 6), at("c", 7), at("d", 4)}, []raft.ServerID{"b nominates c"}},
		"the survivor of a couple": {"ab", []witness{at("a", 5)}, nil},
	} {
		var group []shard.Replica
		for i, id := range []raft.ServerID{"a", "b", "c", "d", "e"} {
			group = append(group, shard.Replica{ID: id, Voter: i < len(test.voters)})
		}
		var got []raft.ServerID
		for _, self := range group {
			if nominee := nomineeOf(self.ID, slices.Clone(group), slices.Clone(test.witnesses)); nominee != "" {
				got = append(got, self.ID+" nominates "+nominee)
			}
		}
		portdtest.Equal(t, name, got, test.want)
	}
}
