package history

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// cursor is where a reader stands. As text it is base64 of: a format, a hash of the cluster's
// id, whether it is behind, a varint for each group, and a checksum. Readers store it, so later versions must read it.
type cursor struct {
	// places has one for each group, Meta first.
	places []place
	// behind says that its page was cut short.
	behind bool
}

// place is 1 more than the number of the last event that a reader has had from a group, or [oldest].
type place uint64

// oldest stands for the oldest event that is kept, in a group that has not been read.
const oldest place = 0

func placeAfter(number uint64) place { return place(number + 1) }

func (p place) number() uint64 { return uint64(p) - 1 }

func (c cursor) of(group cluster.Group) *place { return &c.places[group-cluster.Meta] }

const (
	cursorFormat = 1
	// cursorHead is the bytes before the places, and cursorSum those after them.
	cursorHead, cursorSum = 1 + 8 + 1, 2
)

func (c cursor) text(clusterID string) string {
	data := binary.BigEndian.AppendUint64([]byte{cursorFormat}, xxhash.Sum64String(clusterID))
	data = append(data, 0)
	if c.behind {
		data[cursorHead-1] = 1
	}
	for _, p := range c.places {
		data = binary.AppendUvarint(data, uint64(p))
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint16(data, uint16(xxhash.Sum64(data))))
}

func parseCursor(text, clusterID string, groups int) (c cursor, _ error) {
	errMalformed := api.Invalidf("after", `must be "now", or the next of an earlier answer, unchanged`)
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	end := len(data) - cursorSum
	if err != nil || end < cursorHead || data[0] != cursorFormat || binary.BigEndian.Uint16(data[end:]) != uint16(xxhash.Sum64(data[:end])) {
		return c, errMalformed
	}
	if binary.BigEndian.Uint64(data[1:]) != xxhash.Sum64String(clusterID) {
		return c, expired("it is another cluster's, or from before a restore")
	}
	c.behind = data[cursorHead-1] != 0
	for rest := data[cursorHead:end]; len(rest) > 0; {
		p, n := binary.Uvarint(rest)
		if n <= 0 {
			return c, errMalformed
		}
		c.places, rest = append(c.places, place(p)), rest[n:]
	}
	if len(c.places) != groups {
		return c, errMalformed
	}
	return c, nil
}

func expired(why string) error {
	return &api.Error{Code: api.ErrExpired, Field: "after",
		Message: "the cursor has expired, as " + why + "; get a new one with after=now, and then list what you follow again"}
}
