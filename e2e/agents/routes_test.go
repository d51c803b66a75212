package agents

import (
	"net/http"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// member has the typed routes. Those that return an error are safe on any
// goroutine; the others fail the test, and belong on its own.
type member struct {
	*portdtest.Member
	t *testing.T
}

func call[A any](m member, method, path, body string) (A, error) {
	return portdtest.Persist(func() (A, error) { return portdtest.Call[A](m.Client, method, path, body) })
}

func callJSON[A, R any](m member, method, path string, request R) (A, error) {
	return portdtest.Persist(func() (A, error) { return portdtest.CallJSON[A](m.Client, method, path, request) })
}

func get[A any](m member, path string) (A, error) { return call[A](m, http.MethodGet, path, "") }

// try returns only the refusal of a request.
func (m member) try(method, path, body string) error {
	return portdtest.ErrorOf(call[struct{}](m, method, path, body))
}

func (m member) do(method, path, body string) {
	m.t.Helper()
	portdtest.NoError(m.t, m.try(method, path, body))
}

// text returns an answer as it was spelled.
func (m member) text(method, path, body string) string {
	m.t.Helper()
	return string(must(call[rawJSON](m, method, path, body))(m.t))
}

type rawJSON string

func (r *rawJSON) UnmarshalJSON(text []byte) error {
	*r = rawJSON(text)
	return nil
}

func (m member) delete(path string) (deleted bool) {
	m.t.Helper()
	return must(call[api.DeleteResponse](m, http.MethodDelete, path, ""))(m.t).Deleted
}

func (m member) allocate(request api.AllocateRequest) (api.Lease, error) {
	return callJSON[api.Lease](m, http.MethodPost, "/v1/allocate", request)
}

func (m member) grant(request api.AllocateRequest) api.Lease {
	m.t.Helper()
	return must(m.allocate(request))(m.t)
}

func (m member) free(node, id string) {
	m.t.Helper()
	must(portdtest.Persist(func() (bool, error) { return m.Free(node, id) }))(m.t)
}

func (m member) renew(node string, ids ...string) api.RenewResponse {
	m.t.Helper()
	return must(callJSON[api.RenewResponse](m, http.MethodPost, "/v1/renew", api.RenewRequest{Node: node, IDs: ids}))(m.t)
}

func (m member) sync(request api.SyncRequest) api.SyncResponse {
	m.t.Helper()
	request.Leases = append([]api.Lease{}, request.Leases...)
	return must(callJSON[api.SyncResponse](m, http.MethodPost, "/v1/sync", request))(m.t)
}

func (m member) leases(query string) []api.Lease {
	m.t.Helper()
	return must(portdtest.Persist(func() ([]api.Lease, error) { return m.Leases(query) }))(m.t)
}

func (m member) portState(node string, port int) api.PortState {
	m.t.Helper()
	return must(portdtest.Persist(func() (api.PortStatus, error) { return m.PortStatus(node, port) }))(m.t).State
}

func (m member) node(name string) api.Node {
	m.t.Helper()
	return must(get[api.Node](m, "/v1/nodes/"+name))(m.t)
}

func (m member) nodes() []api.Node {
	m.t.Helper()
	return must(get[api.List[api.Node]](m, "/v1/nodes"))(m.t).Items
}

func (m member) addNodes(names ...string) {
	m.t.Helper()
	for _, name := range names {
		m.do(http.MethodPut, "/v1/nodes/"+name, `{}`)
	}
}

func (m member) patchNode(name, patch string) api.Node {
	m.t.Helper()
	return must(call[api.Node](m, http.MethodPatch, "/v1/nodes/"+name, patch))(m.t)
}

func (m member) heartbeat(node string) api.HeartbeatResponse {
	m.t.Helper()
	return must(call[api.HeartbeatResponse](m, http.MethodPost, "/v1/nodes/"+node+"/heartbeat", ""))(m.t)
}

func (m member) tryPlace(name, body string) (api.Placement, error) {
	return call[api.Placement](m, http.MethodPut, "/v1/placements/"+name, body)
}

func (m member) place(name, body string) api.Placement {
	m.t.Helper()
	return must(m.tryPlace(name, body))(m.t)
}

func (m member) placements() []api.Placement {
	m.t.Helper()
	return must(get[api.List[api.Placement]](m, "/v1/placements?limit=10000"))(m.t).Items
}

// version returns that of a list or an object.
func (m member) version(path string) string {
	m.t.Helper()
	return must(get[struct{ Version string }](m, path))(m.t).Version
}
