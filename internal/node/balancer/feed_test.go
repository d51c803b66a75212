package balancer

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

func TestAFeedWatchesTheVersionOfTheFirstPage(t *testing.T) {
	f := newFeed("numbers", func(_ context.Context, page api.Page, _ ...client.ReadOption) (api.List[int], error) {
		if page.Cursor == "" {
			return api.List[int]{Items: []int{1, 2}, Version: "old", Next: "2"}, nil
		}
		return api.List[int]{Items: []int{3}, Version: "new"}, nil
	}, nil)
	read, _, err := f.read(t.Context(), "")
	portdtest.NoError(t, err)
	portdtest.Equal(t, "the items", read.items, []int{1, 2, 3})
	portdtest.Equal(t, "the version", read.version, "old")

	// The items are ahead of that version, so the next read counts as a change, but only the next.
	f.same = slices.Equal
	f.store(&read)
	for i, want := range []bool{true, false} {
		before := f.latest().unchangedSince
		f.store(&listing[int]{items: read.items, aheadOfVersion: true, readAt: before.Add(time.Second)})
		portdtest.Equal(t, fmt.Sprint("whether repeat ", i, " is a change"), f.latest().unchangedSince.After(before), want)
	}
}

func TestARefreshedFeedLeavesItsWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed("numbers", func(ctx context.Context, _ api.Page, options ...client.ReadOption) (api.List[int], error) {
			if options[0] == client.Watch("v1", 0) {
				<-ctx.Done()
			}
			return api.List[int]{Items: []int{1}, Version: "v1"}, ctx.Err()
		}, slices.Equal)
		go f.watch(t.Context(), func(_ string, err error) { t.Error(err) }, func() {})
		time.Sleep(time.Second)
		first, now := f.latest(), time.Now()
		if f.since(now) != nil {
			t.Fatal("an old listing passed for a new one")
		}
		synctest.Wait()
		if next := f.since(now); next == nil || !next.unchangedSince.Equal(first.unchangedSince) {
			t.Errorf("got %+v, want a new listing that is unchanged since %v", next, first.unchangedSince)
		}
	})
}
