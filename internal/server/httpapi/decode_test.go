package httpapi

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/portd/portd/api"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"node":"N1","id":"match-42","ports":[{"name":"game","protocol":"udp","containerPort":7777}],"labels":{"a":"\u00e9"}}`,
		`{"node":"n1","id":"a","ports":[{"hostPort":80,"count":2,"hostIP":"::ffff:10.0.0.1"},{"protocol":"TCPUDP","align":2,"range":"Voice"}]}`,
		`{"node":"n1","id":"a","ports":[{"portPolicy":"none","count":null,"align":1}],"labels":null}`,
		`{"ports":[{"count":0},null]}`,
		`{"node":"n1","id":"a","serial":17}`,
		`{"ops":[{"allocate":{"node":"n1","id":"a","ports":[{}]}},{"free":{"node":"n1","id":"a"}},{}]}`,
		"\uFEFF" + `{"name":"Voice","ports":"22, 7000-8000,21","version":"3"}`,
		`{"name":"a","priorities":[{"type":"list","key":"l"}],"template":{"ports":[{}],"counters":{"c":{"count":1}},"lists":{"l":{"values":["a","a"]}}}}`,
		`{"state":"ready","counters":{"c":{"action":"increment"}},"lists":{"l":{"addValues":["a"]}}}`,
		`{"sets":["A","a"],"selectors":[{"counters":{"c":{"minCount":1}},"lists":{"l":{}}}]}`,
		`{"id":"a","id":"b"}`,
		`{"labels":{"a":[[[`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		checkDecode(t, body, (*api.AllocateRequest).Normalize)
		checkDecode(t, body, (*api.FreeRequest).Normalize)
		checkDecode(t, body, (*api.Range).Normalize)
		checkDecode(t, body, (*api.Set).Normalize)
		checkDecode(t, body, (*api.ServerChange).Normalize)
		checkDecode(t, body, (*api.ClaimRequest).Normalize)
		checkDecode(t, body, normalizeBatch)
	})
}

func normalizeBatch(batch *api.BatchRequest) (err error) {
	if len(batch.Ops) > api.MaxBatchOps {
		return api.Invalidf("ops", "has too many entries")
	}
	for _, op := range batch.Ops {
		if op.Allocate != nil {
			err = errors.Join(err, op.Allocate.Normalize())
		}
		if op.Free != nil {
			err = errors.Join(err, op.Free.Normalize())
		}
	}
	return err
}

// checkDecode compares requests once they are normalized, since the decoder
// presets defaults and cuts short a list that is too long.
func checkDecode[R any](t *testing.T, body []byte, normalize func(*R) error) {
	t.Helper()
	var ours, standard R
	if !accepted(t, decode(body, &ours)) {
		return
	}
	if !json.Valid(trimBody(body)) {
		t.Fatalf("accepted %q, which is not JSON", body)
	}
	if !accepted(t, normalize(&ours)) {
		return
	}
	if err := json.Unmarshal(trimBody(body), &standard); err != nil {
		t.Fatalf("accepted %q, which encoding/json refuses: %v", body, err)
	}
	// The second pass shows that Normalize is idempotent.
	for pass := 1; pass <= 2; pass++ {
		if err := normalize(&standard); err != nil {
			t.Fatalf("%q, normalized %d times: %v", body, pass, err)
		}
		if diff := cmp.Diff(standard, ours); diff != "" {
			t.Fatalf("%q, normalized %d times (-encoding/json +ours):\n%s", body, pass, diff)
		}
	}
}

func accepted(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && !errors.Is(err, api.ErrInvalid) {
		t.Fatalf("got the error %v, want %s", err, api.ErrInvalid)
	}
	return err == nil
}
