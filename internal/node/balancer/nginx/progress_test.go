package nginx

import (
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestWhichMessagesFailAReload(t *testing.T) {
	const (
		accepted = "[notice] 7#7: start worker processes\n"
		started  = accepted + "[notice] 7#7: start worker process 9\n"
		inUse    = "[emerg] 7#7: bind() to 127.0.0.1:80 failed (98: Address already in use)\n"
	)
	for log, want := range map[string]string{
		started: "",
		accepted + "[alert] 7#7: no more than 1024 processes can be spawned\n":  "no more than 1024 processes can be spawned",
		started + "[alert] 7#7: fork() failed while spawning\n":                 "fork() failed while spawning",
		started + "[emerg] 9#9: malloc() failed\n[alert] 7#7: later\n":          "malloc() failed",
		started + "[alert] 7#7: worker process 9 exited on signal 11\n":         "worker process 9 exited on signal 11",
		started + "[alert] 7#7: worker process 8 exited on signal 9\n":          "",
		started + "[alert] 8#8: 16384 worker_connections are not enough\n":      "",
		started + "[alert] 7#7: half a li":                                      "",
		accepted + "[emerg] 9#9: early\n[notice] 7#7: start worker process 9\n": "early",
		"[emerg] 8#8: of an old worker\n":                                       "",
		started + "[emerg] 8#8: of an old worker\n":                             "",
		inUse + started: "",
		inUse + "[emerg] 7#7: still could not bind()\n": "bind() to 127.0.0.1:80 failed (98: Address already in use)",
	} {
		const before = "[emerg] 7#7: of an earlier reload\n[notice] 7#7: reconfiguring\n"
		local := strings.NewReplacer("failed (98: ", addressUsed)
		seen := readProgress(before+local.Replace(log), 7, true)
		portdtest.Equal(t, "the reason after "+log, seen.reason, local.Replace(want))
		portdtest.Equal(t, "whether it failed after "+log, seen.failed, want != "")
	}
}

func TestOnlyTheMasterTellsThatItHasSettled(t *testing.T) {
	const (
		started = "[notice] 7#7: start worker processes\n[notice] 7#7: start worker process 9\n"
		signal  = "[notice] 7#7: signal 29 (SIGIO) received\n"
	)
	for log, want := range map[string]bool{
		started + signal: true,
		signal + started: false,
		started + "[notice] 8#8: signal 3 (SIGQUIT) received\n[notice] 8#8: gracefully shutting down\n": false,
	} {
		portdtest.Equal(t, "whether it has settled after "+log, readProgress(log, 7, false).settled, want)
	}
}
