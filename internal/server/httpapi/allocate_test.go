package httpapi

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/apijson"
	"github.com/portd/portd/internal/portdtest"
)

const (
	fullAllocate = `{"node":"N1","id":"a b","ports":[{"name":"g","portPolicy":"static","range":"r","protocol":"udp","hostIP":"::1",` +
		`"hostPort":80,"containerPort":65535,"count":2,"align":1},{}],"labels":{"a":"b","":""},"ttl":"30s","wait":"1m"}`
	fullFree  = "{\r\n\t\"node\" : \"n1\", \"id\":\"a\",\"serial\":18446744073709551615,\"busy\":true}\n"
	fullRenew = `{"node":"n1","ids":["a","b c"],"serials":[1,20]}`
	fullClaim = `{"sets":["a","b"],"id":"auto/1"}`
	fullBatch = `{"ops":[{"allocate":` + fullAllocate + `},{"free":` + fullFree + `},{}]}`
)

// Whatever the plain readers take, the general decoder takes too, and to the same effect.
func FuzzPlainRequests(f *testing.F) {
	for _, seed := range []string{
		`{}`, `{"ports":[]}`, `{"ops":[]}`, `{"sets":[]}`, `{"ids":[],"serials":[]}`, `{"labels":{}}`, `{"ttl":"0s"}`, `{"ttl":"-1s"}`, `{"ports":[{"count":0}]}`, `{"serial":0}`, `{"serial":01}`,
		`{"serial":1e3}`, `{"serial":18446744073709551616}`, `{"id":"a","id":"a"}`, `{"labels":{"a":"b","a":"b"}}`, `{"id":"\u0041"}`, "{\"id\":\"\xff\"}",
		`{"ports":[` + strings.Repeat("{},", 200) + `{}]}`, `{"ops":[{"free":{},"free":{}}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) { checkPlain(t, body) })
}

func TestEveryEditOfAPlainRequestIsReadRightOrLeftAlone(t *testing.T) {
	for _, body := range []string{fullAllocate, fullFree, fullRenew, fullClaim, fullBatch} {
		portdtest.Equal(t, "it is plain", checkPlain(t, []byte(body)), true)
		for at := range len(body) + 1 {
			for _, inserted := range []string{"", " ", ",", ":", `"`, `\`, "{", "}", "[", "]", "0", "-", ".", "e", "\n", "\x00", "é", "null"} {
				checkPlain(t, []byte(body[:at]+inserted+body[at:]))
				checkPlain(t, []byte(body[:at]+inserted+body[min(at+1, len(body)):]))
			}
		}
	}
}

func checkPlain(t *testing.T, body []byte) (plain bool) {
	t.Helper()
	allocate, free, batch := readsAlike(t, body, new(apijson.Allocate).Read), readsAlike(t, body, apijson.ReadFree), readsAlike(t, body, apijson.ReadBatch)
	claim := readsAlike(t, body, apijson.ReadClaim)
	return readsAlike(t, body, apijson.ReadRenew) || claim || allocate || free || batch
}

func readsAlike[R any](t *testing.T, body []byte, readPlain func([]byte) *R) (plain bool) {
	t.Helper()
	got, want := readPlain(body), new(R)
	if got == nil {
		return false
	}
	if err := decode(body, want); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q was read as %+v, but decodes as %+v: %v", body, got, want, err)
	}
	return true
}

// The writers give the general encoder's bytes. A field that is added to an answer is filled in here too.
func FuzzAnswers(f *testing.F) {
	f.Add("text", uint32(7000), ^uint64(0))
	f.Add("<\"\\\n\x00é\u2028\xff", uint32(1<<31), ^uint64(0))
	for bit := range 64 {
		f.Add("a", uint32(bit), ^(uint64(1) << bit))
	}
	f.Fuzz(func(t *testing.T, text string, number uint32, filled uint64) {
		writesAlike(t, portdtest.Sample[api.Lease](text, number, filled), apijson.AppendLease)
		writesAlike(t, portdtest.Sample[api.Server](text, number, filled), apijson.AppendServer)
		writesAlike(t, portdtest.Sample[api.FreeResponse](text, number, filled), apijson.AppendFreed)
		writesAlike(t, portdtest.Sample[api.RenewResponse](text, number, filled), apijson.AppendRenewal)
		writesAlike(t, portdtest.Sample[api.BatchResponse](text, number, filled), apijson.AppendResults)
		events := portdtest.Sample[api.ChangeEvents](text, number, filled)
		for i := range events.Items {
			events.Items[i].Object = new(portdtest.Sample[api.Lease](text, number, filled))
		}
		writesAlike(t, events, func(dst []byte, page api.ChangeEvents) []byte {
			written, _ := apijson.AppendEvents(dst, page)
			return written
		})
	})
}

func writesAlike[A any](t *testing.T, answer A, write func([]byte, A) []byte) {
	t.Helper()
	portdtest.Equal(t, "the JSON", string(write(nil, answer)), string(portdtest.Must(json.Marshal(&answer, encodeOptions))(t)))
}

func TestAnAllocateIsReadAndAnsweredInOneAllocation(t *testing.T) {
	body, buffer := []byte(`{"node":"n1","id":"match-42","ports":[{"name":"game","protocol":"UDP"}]}`), make([]byte, 0, 1024)
	var memory apijson.Allocate
	got := testing.AllocsPerRun(100, func() {
		request := memory.Read(body)
		apijson.AppendLease(buffer, api.Lease{Node: request.Node, ID: request.ID, Ports: request.Ports, CreatedAt: time.Unix(1, 0)})
	})
	if got > 1 {
		t.Errorf("%v allocations, want only the body's copy", got)
	}
}
