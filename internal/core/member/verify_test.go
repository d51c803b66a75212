package member

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestCompare(t *testing.T) {
	sound, other := digest{Hash: "1111", Leases: 5}, digest{Hash: "2222", Leases: 4}
	leaking := digest{Hash: sound.Hash, Leases: sound.Leases, Audit: "port 7000 has no lease"}
	down := report{member: "a", err: api.Errorf(api.ErrUnavailable, "it is behind")}
	for name, test := range map[string]struct {
		reports []report
		want    []string
	}{
		"all agree": {[]report{{"a", sound, nil}, {"b", sound, nil}}, nil},
		"the last differs": {
			[]report{{"a", sound, nil}, {"b", sound, nil}, {"c", other, nil}},
			[]string{"shard-2 differs at index 9: a has 5 leases and the hash 1111, c has 4 and 2222"},
		},
		"a bitset differs from its leases": {
			[]report{{"a", leaking, nil}, {"b", sound, nil}},
			[]string{"shard-2 on a: port 7000 has no lease"},
		},
		"one is down, and the rest are still compared": {
			[]report{down, {"b", sound, nil}, {"c", other, nil}},
			[]string{
				"shard-2 on a could not be checked: it is behind",
				"shard-2 differs at index 9: b has 5 leases and the hash 1111, c has 4 and 2222",
			},
		},
	} {
		portdtest.Equal(t, name, compare(2, 9, test.reports), test.want)
	}
}
