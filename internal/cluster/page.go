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

// Part is one group's share of a page.
type Part[T any] struct {
	Items   []T    `json:"items"`
	Version uint64 `json:"version"`
}

// NewPart takes what a window needs from items, which start after its key: a
// whole page, and one more to show whether another follows.
func NewPart[T any](items iter.Seq[T], window Window, version uint64) Part[T] {
	part := Part[T]{Version: version}
	for item := range items {
		if part.Items = append(part.Items, item); len(part.Items) > window.Size {
			break
		}
	}
	return part
}

// MergeParts returns the page that the groups' parts make, in order of key.
func MergeParts[T any](parts []Part[T], window Window, key func(*T) string) api.List[T] {
	type keyed struct {
		key  string
		item *T
	}
	var all []keyed
	versions := make([]string, len(parts))
	for i, part := range parts {
		versions[i] = strconv.FormatUint(part.Version, 10)
		for j := range part.Items {
			all = append(all, keyed{key(&part.Items[j]), &part.Items[j]})
		}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })

	list := api.List[T]{Items: make([]T, min(len(all), window.Size)), Version: strings.Join(versions, ".")}
	for i := range list.Items {
		list.Items[i] = *all[i].item
	}
	if len(all) > window.Size {
		list.Next = base64.RawURLEncoding.EncodeToString([]byte(cursorMark + all[window.Size-1].key))
	}
	return list
}
