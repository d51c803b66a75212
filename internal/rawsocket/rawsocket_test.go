package rawsocket

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/portdtest"
)

func connectedSockets(t *testing.T) (near, far *net.TCPConn) {
	listener := portdtest.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer listener.Close()
	near = portdtest.Must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))(t)
	far = portdtest.Must(listener.AcceptTCP())(t)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func TestARawSocketCarriesEveryByteThroughAFullBuffer(t *testing.T) {
	near, far := connectedSockets(t)
	portdtest.NoError(t, near.SetWriteBuffer(4<<10))
	sent := make([]byte, 1<<20)
	portdtest.Must(rand.NewChaCha8([32]byte{}).Read(sent))(t)
	var sending errgroup.Group
	sending.Go(func() error {
		defer near.Close()
		out := New(near)
		for chunk := range slices.Chunk(sent, 16<<10-1) {
			if _, err := out.Write(chunk); err != nil {
				return err
			}
		}
		return nil
	})
	received := portdtest.Must(io.ReadAll(Wrap(far)))(t)
	portdtest.NoError(t, sending.Wait())
	portdtest.Equal(t, "whether all came through", bytes.Equal(received, sent), true)
}

func TestARawSocketFailsAsAnyOther(t *testing.T) {
	near, far := connectedSockets(t)
	raw, one := New(near), make([]byte, 1)
	portdtest.NoError(t, far.SetLinger(0))
	portdtest.NoError(t, far.Close())
	portdtest.Fails(t, portdtest.ErrorOf(raw.Read(one)), syscall.ECONNRESET)
	portdtest.Fails(t, portdtest.ErrorOf(raw.Write(one)), syscall.EPIPE)
	portdtest.NoError(t, near.SetDeadline(time.Unix(1, 0)))
	portdtest.Equal(t, "whether a late read timed out", os.IsTimeout(portdtest.ErrorOf(raw.Read(one))), true)
	portdtest.NoError(t, near.Close())
	portdtest.Fails(t, portdtest.ErrorOf(raw.Read(one)), net.ErrClosed)
}

func TestARawSocketAllocatesNothing(t *testing.T) {
	near, far := connectedSockets(t)
	out, in, one := New(near), New(far), make([]byte, 1)
	portdtest.Equal(t, "the allocations", testing.AllocsPerRun(100, func() {
		portdtest.Must(out.Write(one))(t)
		portdtest.Must(in.Read(one))(t)
	}), 0)
}
