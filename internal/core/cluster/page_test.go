package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/portd/portd/api"
)

// Parts end by count or by weight, each at a different key.
func TestPagesHaveEveryItemOnceAndInOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		groups, weights := make([][]string, 1+random.IntN(4)), map[string]int{}
		var want []string
		for i := range random.IntN(60) {
			key, group := fmt.Sprintf("%03d", i), random.IntN(len(groups))
			want, groups[group], weights[key] = append(want, key), append(groups[group], key), random.IntN(partBytes)
		}

		var got []string
		for page, more := (api.Page{Limit: 1 + random.IntN(20)}), true; more; {
			window, err := WindowOf(WithPageBytes(t.Context(), random.IntN(MaxPageBytes)), page, len(groups))
			if err != nil {
				t.Fatal(err)
			}
			var parts []Part[string]
			for _, keys := range groups {
				after := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key <= window.After })
				parts = append(parts, NewPart(slices.Values(after), func(key *string) int { return weights[*key] }, window, 1))
			}
			list := MergeParts(parts, window, func(key *string) string { return *key })
			if len(list.Items) > page.Limit || len(list.Items) == 0 && len(want) > 0 {
				t.Fatalf("seed %d: a page of %d has %d items", seed, page.Limit, len(list.Items))
			}
			got, page.Cursor, more = append(got, list.Items...), list.Next, list.Next != ""
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: the pages have %v, want %v", seed, got, want)
		}
	}
}
