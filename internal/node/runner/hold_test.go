package runner

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

// These answers follow races that a real portd cannot be made to lose on cue.
func TestAdoptionAfterARace(t *testing.T) {
	const portConflict = `{"conflicts":[{"id":"web","error":{"code":"port_conflict","holder":"other"}}]}`
	for name, test := range map[string]struct {
		answers    []string
		wantSerial uint64
		wantErr    error
	}{
		"a retry finds it kept": {
			[]string{`{"kept":["web"]}`, `{"items":[{"id":"web","serial":9,"labels":{"portd.run":"ours"}}]}`}, 9, nil},
		"another run has its id and ports": {
			[]string{`{"kept":["web"]}`, `{"items":[{"id":"web","serial":9,"labels":{"portd.run":"theirs"}}]}`}, 1, errTaken},
		"another has only its id": {
			[]string{`{"conflicts":[{"id":"web","error":{"code":"id_conflict"}}]}`, `{"items":[{"id":"web","serial":8}]}`, `{"adopted":[{"id":"run-new","serial":9}]}`}, 9, nil},
		"the holder of its ports has just ended": {
			[]string{portConflict, `{"items":[]}`, `{"adopted":[{"id":"web","serial":9}]}`}, 9, nil},
		"its team is at a quota, which does not take its ports": {
			[]string{`{"conflicts":[{"id":"web","error":{"code":"quota_exceeded"}}]}`, `{"items":[]}`}, 1, api.ErrQuotaExceeded},
		"the holder of its ports is no lease": {
			[]string{portConflict, `{"items":[]}`, portConflict, `{"items":[]}`}, 1, errTaken},
	} {
		t.Run(name, func(t *testing.T) {
			var answered atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, test.answers[answered.Add(1)-1])
			}))
			defer server.Close()
			job := Job{Client: portdtest.Must(client.New(client.Config{Addrs: []string{server.URL}}))(t)}
			lease := api.Lease{Node: "n1", ID: "web", Serial: 1, Labels: api.Labels{ownerLabel: "ours"}}
			if err := job.adopt(t.Context(), &lease); !errors.Is(err, test.wantErr) || lease.Serial != test.wantSerial {
				t.Errorf("got %v and the serial %d, want %v and %d", err, lease.Serial, test.wantErr, test.wantSerial)
			}
		})
	}
}
