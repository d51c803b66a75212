package cli

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAClaimOnManySetsIsSplitSelectorBySelector(t *testing.T) {
	whole := api.ClaimRequest{ID: "m", Selectors: []api.Selector{{GameServerState: api.ServerAllocated}, {GameServerState: api.ServerReady}}}
	for i := range 130 {
		whole.Sets = append(whole.Sets, fmt.Sprint("s", i))
	}
	var got []string
	for _, part := range splitClaim(whole) {
		portdtest.NoError(t, part.Normalize())
		got = append(got, fmt.Sprintln(part.ID, len(part.Selectors), part.Selectors[0].GameServerState, part.Sets[0], part.Sets[1], len(part.Sets)))
	}
	portdtest.Equal(t, "the requests", got, []string{
		"m 1 Allocated s0 s1 64\n", "m 1 Allocated s0 s64 64\n", "m 1 Allocated s0 s127 4\n",
		"m 1 Ready s0 s1 64\n", "m 1 Ready s0 s64 64\n", "m 1 Ready s0 s127 4\n",
	})
}
