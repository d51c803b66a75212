package client

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func breakOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	_, _ = io.WriteString(w, "half")
}

func TestSnapshotToRetriesOnlyUntilTheAnswerBegins(t *testing.T) {
	t.Parallel()
	c := patientClient(t, newMock(t, refuseWith(api.ErrUnavailable, "0"), breakOff, replyWith("whole")).addr)
	var first, second strings.Builder
	portdtest.Fails(t, c.SnapshotTo(t.Context(), &first), api.ErrUnavailable, "broke off")
	portdtest.NoError(t, c.SnapshotTo(t.Context(), &second))
	portdtest.Equal(t, "what was written", []string{first.String(), second.String()}, []string{"half", "whole"})
}

func TestSnapshotRetriesATransferThatBreaksOff(t *testing.T) {
	t.Parallel()
	c := patientClient(t, newMock(t, breakOff, replyWith("whole")).addr)
	portdtest.Equal(t, "the file", string(portdtest.Must(c.Snapshot(t.Context()))(t)), "whole")
}
