package manifest

import (
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestANodeChangesWhatItNames(t *testing.T) {
	for fields, want := range map[string]string{
		"labels: {zone: a}":                        `{"labels":{"zone":"a"},"name":"n"}`,
		"labels: {Zone: null, b: ''}":              `{"labels":{"Zone":null,"b":""},"name":"n"}`,
		"labels: {}":                               `{"labels":{},"name":"n"}`,
		"labels:\n# zone: a":                       `{"name":"n"}`,
		"labels: ~":                                `{"labels":null,"name":"n"}`,
		"draining: false\ncapacity: null":          `{"capacity":null,"draining":false,"name":"n"}`,
		"reserved: ''\ncapacity: 0":                `{"capacity":0,"name":"n","reserved":null}`,
		"sets: {Lobby: null, Arena: true}":         `{"name":"n","sets":{"arena":true,"lobby":null}}`,
		"resources: {cpu: 1.5, memory: null}":      `{"name":"n","resources":{"cpu":"1.5","memory":null}}`,
		"<<: {ranges: {<<: {default: 9000-9001}}}": `{"name":"n","ranges":{"default":"9000-9001"}}`,
	} {
		node := read(t, "kind: Node\nname: N\n"+fields).documents[0].object.(*nodeObject)
		portdtest.Equal(t, fields, string(portdtest.Must(node.patch())(t)), want)
	}
}
