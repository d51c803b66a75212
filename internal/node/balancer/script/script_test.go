package script

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func shell(script string, args ...string) Provider {
	return Provider{Command: append([]string{"sh", "-c", script, "sh"}, args...), Timeout: portdtest.Patience}
}

func TestAnswers(t *testing.T) {
	t.Parallel()
	one := []api.Ingress{{IP: "192.0.2.1"}}
	for script, want := range map[string][]api.Ingress{
		`echo '{"ingress":[{"ip":"192.0.2.1"}]}'; echo chatter >&2`:            one,
		`printf '\357\273\277{"id":7,"ingress":[{"ip":"192.0.2.1"}]}\r\n\r\n'`: one,
		`echo '{"ingress":[{"ip":"192.0.2.1"}]}'; sleep 3 &`:                   one,
		`true`: nil,
	} {
		// More input than a pipe holds, which none of them reads.
		service := api.Service{Annotations: map[string]string{"a": strings.Repeat("x", 200<<10)}}
		portdtest.Equal(t, script, portdtest.Must(shell(script).Ensure(t.Context(), service))(t), want)
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		`echo no quota >&2; exit 3`:                        "exit status 3: no quota",
		`echo done`:                                        `not "done"`,
		`echo '{"ingress":"192.0.2.1"}'`:                   "must print JSON",
		`yes | head -c 3000000`:                            "more than 1024 KiB",
		`yes | head -c 3000000 >&2; echo last >&2; exit 1`: "y\nlast",
	} {
		_, err := shell(script).Ensure(t.Context(), api.Service{})
		portdtest.Fails(t, err, nil, want)
		if len(err.Error()) > api.MaxEventMessageBytes {
			t.Errorf("%s: the error has %d bytes", script, len(err.Error()))
		}
	}
}

func TestTheTimeLimitEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	portdtest.Program(t, "flock")
	path := filepath.Join(t.TempDir(), "lock")
	p := shell(`flock "$1" sleep 600 & wait`, path)
	// The limit grows until the child has had time to start.
	p.Timeout = 50 * time.Millisecond
	portdtest.Eventually(t, func() error {
		p.Timeout *= 2
		portdtest.Fails(t, p.Delete(t.Context(), api.Service{}), nil, "killed after "+p.Timeout.String())
		return portdtest.ErrorOf(os.Stat(path))
	})
	lock := flock.New(path)
	defer lock.Close()
	portdtest.Eventually(t, func() error {
		if !portdtest.Must(lock.TryLock())(t) {
			return errors.New("the command's child still runs")
		}
		return nil
	})
}
