package services

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAConflictTellsALeaseFromWhatItIsNamedLike(t *testing.T) {
	s := serve(t)
	s.put("web", giving(30000))
	s.patchNode("n1", `{"reserved":"22"}`)
	portdtest.Must(s.Allocate("n1", "service/web", api.Port{HostPort: 30001}))(t)
	portdtest.Must(s.Allocate("n1", "reserved", api.Port{HostPort: 23}))(t)

	for port, want := range map[int]string{
		30000: "is held on every node by service/web; change or delete that service",
		30001: `is held by the lease "service/web"; free that lease`,
		22:    "is reserved on node n1",
		23:    `is held by the lease "reserved"; free that lease`,
	} {
		body := fmt.Sprintf(`{"node":"n1","id":"a","ports":[{"hostPort":%d}]}`, port)
		portdtest.Fails(t, s.try("POST", "/v1/allocate", body), api.ErrPortConflict, want)
	}
	portdtest.Fails(t, s.try("PUT", "/v1/services/other", giving(30001)), api.ErrPortConflict, `held by the lease "service/web"`)
}
