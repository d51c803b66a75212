package access

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var kindsWithUID = map[string]string{
	"placement":  `{"ports":[{}],"overflow":true}`,
	"set":        `{"template":{"ports":[{}]}}`,
	"autoscaler": `{"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":1}}}`,
	"service":    `{"ports":[{"port":80}]}`,
}

// identity is what tells an object of any kind from another.
type identity struct {
	UID      string `json:"uid"`
	Deleting bool   `json:"deleting"`
}

// create makes the object x, as soon as an earlier one has gone.
func create(t *testing.T, m *portdtest.Member, kind string) (uid string) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		created, err := portdtest.Call[identity](m.Client, "PUT", "/v1/"+kind+"s/x", kindsWithUID[kind])
		uid = created.UID
		return err
	})
	return uid
}

func deletes(t *testing.T, m *portdtest.Member, path string) bool {
	t.Helper()
	return must(portdtest.Call[api.DeleteResponse](m.Client, "DELETE", path, ""))(t).Deleted
}

func TestADeleteWithAnotherUIDDeletesNothing(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	for kind := range kindsWithUID {
		path := "/v1/" + kind + "s/x"
		old := create(t, m, kind)
		portdtest.Equal(t, kind+" deleted by its uid", deletes(t, m, path+"?uid="+old), true)
		present := create(t, m, kind)
		portdtest.Equal(t, kind+" deleted by its predecessor's uid", deletes(t, m, path+"?uid="+old), false)
		portdtest.Fails(t, must(m.Send("DELETE", path+"?uid=", ""))(t).Err(), api.ErrInvalid, "uid")
		portdtest.Contains(t, portdtest.Run(t, "delete", kind, "x", "--uid", old, "--addr", m.Addr).Stdout, "There is no", old)
		portdtest.Equal(t, "the "+kind, must(portdtest.Call[identity](m.Client, "GET", path, ""))(t), identity{UID: present})
		portdtest.Contains(t, portdtest.Run(t, "delete", kind, "x", "--uid", present, "--addr", m.Addr).Stdout, "Deleted")
	}
	for path, body := range map[string]string{"/v1/nodes/x": `{}`, "/v1/ranges/x": `{"ports":"80"}`} {
		portdtest.NoError(t, must(m.Send("PUT", path, body))(t).Err())
		portdtest.Equal(t, path+" deleted by a uid", deletes(t, m, path+"?uid=other"), false)
		portdtest.Equal(t, path+" deleted without one", deletes(t, m, path), true)
	}
}

func TestALateRepeatOfTheDeleteCommandsRequestSparesANewerObject(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	proxy, sent := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: m.Addr}), make(chan string, 100)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			sent <- r.RequestURI
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	for kind := range kindsWithUID {
		create(t, m, kind)
		portdtest.Contains(t, portdtest.Run(t, "delete", kind, "x", "--addr", front.URL).Stdout, "Deleted")
		create(t, m, kind)
		portdtest.Equal(t, "the newer "+kind+" is deleted", deletes(t, m, <-sent), false)
		deletes(t, m, "/v1/"+kind+"s/x") // or the autoscaler would give the set a server, which delays its deletion
	}
}

func TestAReleasedLeaderIgnoresNoUID(t *testing.T) {
	t.Parallel()
	released := portdtest.NewMember(t, "--name", "a", "--shards", "1", "--replicas", "1")
	released.Program = portdtest.Released(t)
	released.Restart()
	for kind := range kindsWithUID {
		create(t, released, kind)
	}
	m := portdtest.Serve(t, "--name", "b", "--join", released.PeerAddr())
	for kind := range kindsWithUID {
		path := "/v1/" + kind + "s/x"
		answer, err := portdtest.Call[api.DeleteResponse](m.Client, "DELETE", path+"?uid=other", "")
		if kind == "set" || kind == "service" {
			portdtest.Fails(t, err, api.ErrUnavailable, "upgrade")
		} else {
			portdtest.Equal(t, kind+" deleted by another uid", must(answer, err)(t).Deleted, false)
		}
		portdtest.Equal(t, kind+" is being deleted", must(portdtest.Call[identity](m.Client, "GET", path, ""))(t).Deleting, false)
		// A set that still has a server "is being deleted".
		portdtest.Contains(t, strings.ToLower(portdtest.Run(t, "delete", kind, "x", "--addr", released.Addr).Stdout), "deleted")
	}
}
