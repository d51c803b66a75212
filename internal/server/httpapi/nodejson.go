package httpapi

import (
	"bytes"
	"maps"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// fewRanges is the most ranges whose status is quicker to encode than to remember.
const fewRanges = 16

// nodeWriter writes a node as JSON. With hundreds of ranges nearly all of that is
// their status, which is the same for all nodes that hold nothing. So it keeps the
// JSON of the last status: to compare is far quicker. It is safe for concurrent use.
type nodeWriter struct{ last atomic.Pointer[encodedRanges] }

type encodedRanges struct {
	status  map[string]api.RangeStatus
	encoded []byte
}

func (w *nodeWriter) write(c *fasthttp.RequestCtx, node api.Node) error {
	if len(node.Status.Ranges) <= fewRanges {
		return writeJSON(c, &node)
	}
	ranges, err := w.encode(node.Status.Ranges)
	if err != nil {
		return err
	}
	node.Status.Ranges = map[string]api.RangeStatus{}
	rest, err := json.Marshal(&node, encodeOptions)
	if err != nil {
		return err
	}
	// No other empty object comes after the empty ranges.
	at := bytes.LastIndex(rest, []byte("{}"))
	c.SetContentType("application/json")
	for _, part := range [][]byte{rest[:at], ranges, rest[at+len("{}"):], []byte("\n")} {
		c.Response.AppendBody(part)
	}
	return nil
}

func (w *nodeWriter) encode(status map[string]api.RangeStatus) ([]byte, error) {
	if last := w.last.Load(); last != nil && maps.Equal(last.status, status) {
		return last.encoded, nil
	}
	encoded, err := json.Marshal(status, encodeOptions)
	if err == nil {
		w.last.Store(&encodedRanges{status, encoded})
	}
	return encoded, err
}
