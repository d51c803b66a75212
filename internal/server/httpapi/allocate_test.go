package httpapi

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/server/httpapi/leasejson"
)

const (
	fullAllocate = `{"node":"N1","id":"a b","ports":[{"name":"g","portPolicy":"static","range":"r","protocol":"udp","hostIP":"::1",` +
		`"hostPort":80,"containerPort":65535,"count":2,"align":1},{}],"labels":{"a":"b","":""},"ttl":"30s","wait":"1m"}`
	fullFree  = "{\r\n\t\"node\" : \"n1\", \"id\":\"a\",\"serial\":18446744073709551615,\"busy\":true}\n"
	fullRenew = `{"node":"n1","ids":["a","b c"],"serials":[1,20]}`
	fullBatch = `{"ops":[{"allocate":` + fullAllocate + `},{"free":` + fullFree + `},{}]}`
)

// Whatever the plain readers take, the general decoder takes too, and to the same effect.
func FuzzPlainRequests(f *testing.F) {
	for _, seed := range []string{
		`{}`, `{"ports":[]}`, `{"ops":[]}`, `{"ids":[],"serials":[]}`, `{"labels":{}}`, `{"ttl":"0s"}`, `{"ttl":"-1s"}`, `{"ports":[{"count":0}]}`, `{"serial":0}`, `{"serial":01}`,
		`{"serial":1e3}`, `{"serial":18446744073709551616}`, `{"id":"a","id":"a"}`, `{"labels":{"a":"b","a":"b"}}`, `{"id":"\u0041"}`, "{\"id\":\"\xff\"}",
		`{"ports":[` + strings.Repeat("{},", 200) + `{}]}`, `{"ops":[{"free":{},"free":{}}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) { checkPlain(t, body) })
}

func TestEveryEditOfAPlainRequestIsReadRightOrLeftAlone(t *testing.T) {
	for _, body := range []string{fullAllocate, fullFree, fullRenew, fullBatch} {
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
	allocate, free, batch := readsAlike(t, body, new(leasejson.Allocate).Read), readsAlike(t, body, leasejson.ReadFree), readsAlike(t, body, leasejson.ReadBatch)
	return readsAlike(t, body, leasejson.ReadRenew) || allocate || free || batch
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
		writesAlike(t, sample[api.Lease](text, number, filled), leasejson.AppendLease)
		writesAlike(t, sample[api.Server](text, number, filled), leasejson.AppendServer)
		writesAlike(t, sample[api.FreeResponse](text, number, filled), leasejson.AppendFreed)
		writesAlike(t, sample[api.RenewResponse](text, number, filled), leasejson.AppendRenewal)
		writesAlike(t, sample[api.BatchResponse](text, number, filled), leasejson.AppendResults)
		events := sample[api.ChangeEvents](text, number, filled)
		for i := range events.Items {
			events.Items[i].Object = new(sample[api.Lease](text, number, filled))
		}
		writesAlike(t, events, func(dst []byte, page api.ChangeEvents) []byte {
			written, _ := leasejson.AppendEvents(dst, page)
			return written
		})
	})
}

func writesAlike[A any](t *testing.T, answer A, write func([]byte, A) []byte) {
	t.Helper()
	portdtest.Equal(t, "the JSON", string(write(nil, answer)), string(portdtest.Must(json.Marshal(&answer, encodeOptions))(t)))
}

// sample returns a value whose parts are filled in or left zero, by the bits of filled in turn.
func sample[A any](text string, number uint32, filled uint64) (answer A) {
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		if filled = filled>>1 | filled<<63; filled>>63 == 0 {
			return
		}
		switch {
		case v.Type() == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(time.Unix(int64(number), int64(number%1000)).UTC()))
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fill(v.Index(0))
			fill(v.Index(1))
		case v.Kind() == reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			for _, key := range []string{"z", strings.ToValidUTF8(text, ""), "B"} {
				value := reflect.New(v.Type().Elem()).Elem()
				fill(value)
				v.SetMapIndex(reflect.ValueOf(key), value)
			}
		case v.Kind() == reflect.String:
			v.SetString(text)
		case v.Kind() == reflect.Interface: // the caller chooses its type
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(number).Convert(v.Type()))
		}
	}
	fill(reflect.ValueOf(&answer).Elem())
	return answer
}

func TestAnAllocateIsReadAndAnsweredInOneAllocation(t *testing.T) {
	body, buffer := []byte(`{"node":"n1","id":"match-42","ports":[{"name":"game","protocol":"UDP"}]}`), make([]byte, 0, 1024)
	var memory leasejson.Allocate
	got := testing.AllocsPerRun(100, func() {
		request := memory.Read(body)
		leasejson.AppendLease(buffer, api.Lease{Node: request.Node, ID: request.ID, Ports: request.Ports, CreatedAt: time.Unix(1, 0)})
	})
	if got > 1 {
		t.Errorf("%v allocations, want only the body's copy", got)
	}
}
