package httpapi

import (
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestADownloadIsCutOffIfItStallsButNotIfItIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chunks = 5
		member, reader := net.Pipe()
		go func() {
			for range chunks {
				time.Sleep(transferTimeout - time.Second)
				_, _ = reader.Read(make([]byte, 1))
			}
		}()
		portdtest.NoError(t, member.SetWriteDeadline(time.Now().Add(transferTimeout))) // as fasthttp does
		out := steadyWriter{w: member, client: &conn{Conn: member}}
		for range chunks {
			portdtest.Must(out.Write([]byte{0}))(t)
		}

		stalled := time.Now()
		portdtest.Fails(t, portdtest.ErrorOf(out.Write([]byte{0})), os.ErrDeadlineExceeded)
		portdtest.Equal(t, "the wait for a stalled client", time.Since(stalled), transferTimeout)
	})
}

func TestADownloadOutlastsTheDeadlineThatItsSocketHad(t *testing.T) {
	listener := portdtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	tcp := portdtest.Must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))(t)
	defer tcp.Close()
	client := &conn{Conn: &socket{TCPConn: tcp, raw: tcp}}
	portdtest.NoError(t, client.SetWriteDeadline(longAgo))
	portdtest.Fails(t, portdtest.ErrorOf(client.Write([]byte{0})), os.ErrDeadlineExceeded)

	out := steadyWriter{w: client, client: client}
	portdtest.Must(out.Write([]byte{0}))(t)
}
