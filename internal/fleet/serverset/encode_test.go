package serverset

import (
	"reflect"
	"strings"
	"testing"

	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/portdtest"
)

// Each field is set in turn, so one that is added to the record and that putServer would drop fails this.
func TestBothEncodingsOfAServerAgree(t *testing.T) {
	full := portdtest.Sample[server]("<\"\\\n\x00é", 7000, ^uint64(0))
	usual := 0
	for _, field := range reflect.VisibleFields(reflect.TypeFor[server]()) {
		if !field.IsExported() {
			continue
		}
		s := &server{Lease: full.Lease}
		s.Ports = full.Ports
		reflect.ValueOf(s).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(full).FieldByIndex(field.Index))
		if s.isUsual() {
			usual++
		}
		got, want := new(controller).putServer("set/s", s), serverKind.Put(object.Stored[*server]{Name: "set/s", Value: s})
		portdtest.Equal(t, "the JSON with "+field.Name, strings.TrimSpace(got.Value), strings.TrimSpace(want.Value))
		portdtest.Equal(t, "the key", got.Key, want.Key)
	}
	portdtest.Equal(t, "whether most fields are encoded without reflection", usual > 20, true)
}
