package cluster

import (
	"cmp"
	"context"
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
	// Bytes is the size at which a part is cut short. Zero means partBytes.
	Bytes int `json:"bytes,omitzero"`
}

// MaxPageBytes bounds the bytes that all groups together return for a page. Each group may
// exceed its share by one item.
const MaxPageBytes = 8 << 20

type pageBytesKey struct{}

// WithPageBytes returns a context whose lists gather about that many bytes for a page, not [MaxPageBytes].
func WithPageBytes(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, pageBytesKey{}, bytes)
}

// WindowOf reads a page's cursor, and shares its bytes among the groups that will be asked.
func WindowOf(ctx context.Context, page api.Page, groups int) (Window, error) {
	after, err := base64.RawURLEncoding.DecodeString(page.Cursor)
	key, marked := strings.CutPrefix(string(after), cursorMark)
	if page.Cursor != "" && (err != nil || !marked) {
		return Window{}, api.Invalidf("cursor", "must be the next of an earlier page, unchanged")
	}
	bytes, _ := ctx.Value(pageBytesKey{}).(int)
	share := cmp.Or(bytes, MaxPageBytes) / groups
	return Window{After: key, Size: page.Size(), Bytes: min(max(share, 1), partBytes)}, nil
}

// cursorMark tells a cursor from other text that happens to be base64.
const cursorMark = "after "

// partBytes bounds one group's part, so that a page of large items does not delay the writes
// that share its peer connection.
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
		part.More = len(part.Items) == window.Size || bytes > cmp.Or(window.Bytes, partBytes)
		if part.More {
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
		// endsPage is set on the last item of a part that has more. The page must end there,
		// because that group's next item might sort before those of other groups.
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
		list.Items = append(list.Items, *next.item)
		if next.endsPage || i+1 == window.Size && i+1 < len(all) {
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
