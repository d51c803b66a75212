package access

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestOnlyThoseWhoRunServersSeeTheirSecrets(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--token-file", newFile(t, tokenFile))
	write := func(method, path, body string) error { return sendAs(t, m, "t-admin", method, path, body).Err() }
	portdtest.NoError(t, write("PUT", "/v1/nodes/us-1", `{}`))
	portdtest.NoError(t, write("PUT", "/v1/teams/red", `{"names":["s"]}`))
	portdtest.NoError(t, write("PUT", "/v1/teams/blue", `{"names":["t"]}`))
	portdtest.NoError(t, write("PUT", "/v1/sets/s", `{"replicas":1,"stopGrace":"1h","template":{"ports":[{}],"env":{"KEY":"secret"}}}`))
	portdtest.Fails(t, write("PATCH", "/v1/sets/s", `{"strategy":{},"template":{"env":{"KEY":"(hidden)"}}}`), api.ErrInvalid, "template.env.KEY")
	var servers api.List[api.Server]
	portdtest.Eventually(t, func() error {
		body := sendAs(t, m, "t-read", "GET", "/v1/sets/s/servers?state=Starting", "").Body
		if !strings.Contains(body, "Starting") {
			return errors.New(body)
		}
		return json.Unmarshal([]byte(body), &servers)
	})
	server := "/v1/sets/s/servers/" + servers.Items[0].Name
	portdtest.NoError(t, write("POST", server, `{"state":"Unhealthy","reason":"Crashed","output":"secret"}`))

	for path, whoSees := range map[string]string{
		"/v1/sets":                     "agent eu admin agent.red admin.red",
		"/v1/sets/s":                   "agent eu admin agent.red admin.red",
		"/v1/sets/s?stale=true":        "agent eu admin agent.red admin.red",
		"/v1/sets/s/revisions":         "agent eu admin agent.red admin.red",
		"/v1/events?kind=set":          "agent eu admin agent.red admin.red",
		"/v1/events?kind=server":       "agent admin agent.red admin.red",
		"/v1/sets/s/servers":           "agent admin agent.red admin.red",
		"/v1/sets/s/servers?node=us-1": "agent admin agent.red admin.red",
		server:                         "agent admin agent.red admin.red",
	} {
		// The admin comes last, to show that hiding changes nothing that is kept.
		for _, role := range strings.Fields("read app eu agent app.red agent.red admin.red agent.blue admin.blue agent.gone admin") {
			body, sees := sendAs(t, m, "t-"+role, "GET", path, "").Body, slices.Contains(strings.Fields(whoSees), role)
			portdtest.Equal(t, "whether "+role+" is shown the secret, and whether (hidden), by "+path,
				[]bool{strings.Contains(body, "secret"), strings.Contains(body, api.Hidden)}, []bool{sees, !sees})
		}
	}
}
