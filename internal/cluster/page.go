package cluster

import (
	"encoding/base64"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

// Window selects the part of a list that a page needs from each group.
type Window struct {
	// After is the key of the last item of the page before.
	After string `json:"after"`
	Size  int    `json:"size"`
}

// WindowOf reads a page's cursor.
func WindowOf(page api.Page) (Window, error) {
	after, err := base64.RawURLEncoding.DecodeString(page.Cursor)
	key, marked := strings.CutPrefix(string(after), cursorMark)
	if page.Cursor != "" && (err != nil || !marked) {
		return Window{}, api.Invalidf("cursor", "must be the next of an earlier page, unchanged")
	}
	return Window{After: key, Size: page.Size()}, nil
}

// cursorMark tells a cursor from other text that happens to be base64.
const cursorMark = "after "

// partBytes ends a part early, so that a page of large items does not hold up
// the peer connection that it shares with writes.
const partBytes = 4 << 20

// Part is one group's share of a page.
type Part[T any] struct {
	Items []T `json:"items"`
	// More says that the group has items after these.
	More    bool   `json:"more,omitzero"`
	Version uint64 `json:"version"`
}

// NewPart takes what a window needs from items, which start after its key.
// weigh estimates the bytes of an item.
func NewPart[T any](items iter.Seq[T], weigh func(*T) int, window Window, version uint64) Part[T] {
	part, bytes := Part[T]{Version: version}, 0
	for item := range items {
		if part.More = len(part.Items) == window.Size || bytes > partBytes; part.More {
			break
		}
		part.Items = append(part.Items, item)
		bytes += weigh(&part.Items[len(part.Items)-1])
	}
	return part
}

// MergeParts returns the page that the groups' parts make, in order of key.
func MergeParts[T any](parts []Part[T], window Window, key func(*T) string) api.List[T] {
	type keyed struct {
		key  string
		item *T
		// endsPage is set on the last item of a part that has more: what would
		// come next is not known.
		endsPage bool
	}
	var all []keyed
	versions := make([]string, len(parts))
	for i, part := range parts {
		versions[i] = strconv.FormatUint(part.Version, 10)
		for j := range part.Items {
			all = append(all, keyed{key(&part.Items[j]), &part.Items[j], part.More && j == len(part.Items)-1})
		}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })

	list := api.List[T]{Items: make([]T, 0, min(len(all), window.Size)), Version: strings.Join(versions, ".")}
	for i, next := range all {
		if list.Items = append(list.Items, *next.item); next.endsPage || i+1 == window.Size && i+1 < len(all) {
			list.Next = base64.RawURLEncoding.EncodeToString([]byte(cursorMark + next.key))
			break
		}
	}
	return list
}

// MapList returns a page with show applied to each of its items.
func MapList[S, T any](page api.List[S], show func(S) T) api.List[T] {
	list := api.List[T]{Items: make([]T, len(page.Items)), Version: page.Version, Next: page.Next}
	for i, item := range page.Items {
		list.Items[i] = show(item)
	}
	return list
}
