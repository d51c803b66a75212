package agent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

func TestServerGetsTheTemplateOfItsRevision(t *testing.T) {
	var generation atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("/v1/sets/lobby", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name":"lobby","revision":3,"template":{"build":"new-%d"}}`, generation.Load())
	})
	routes.HandleFunc("/v1/sets/lobby/revisions", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items":[{"revision":1,"template":{"build":"oldest"}},{"revision":2,"template":{"build":"old"}}]}`)
	})
	portd := httptest.NewServer(routes)
	defer portd.Close()
	a := &agent{Config: Config{Set: "lobby", Client: portdtest.Must(client.New(client.Config{Addrs: []string{portd.URL}}))(t)}}
	buildOf := func(revision int) string { return portdtest.Must(a.template(t.Context(), revision))(t).Build }

	portdtest.Equal(t, "the builds", []string{buildOf(2), buildOf(0), buildOf(3)}, []string{"old", "oldest", "new-0"})
	generation.Add(1)
	portdtest.Equal(t, "the build once the set was created again", buildOf(3), "new-1")
}
