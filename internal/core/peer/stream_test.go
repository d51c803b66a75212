package peer_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"testing"
	"time"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

// forReaders runs a test with a reader on the offering member, and with one on another.
func forReaders(t *testing.T, test func(t *testing.T, offering, reading *peer.Streams)) {
	a, b := pair(t)
	offering := peer.NewStreams(b.Port)
	t.Run("local", func(t *testing.T) { test(t, offering, offering) })
	t.Run("remote", func(t *testing.T) { test(t, offering, peer.NewStreams(a.Port)) })
}

func TestAStreamArrivesWhole(t *testing.T) {
	t.Parallel()
	want := make([]byte, 1<<20+1)
	rand.Read(want)
	forReaders(t, func(t *testing.T, offering, reading *peer.Streams) {
		offer := offering.Offer(func(w io.Writer) error { return portdtest.ErrorOf(w.Write(want)) })
		stream := portdtest.Must(reading.Open(t.Context(), offer))(t)
		defer stream.Close()
		portdtest.Equal(t, "the data is whole", bytes.Equal(portdtest.Must(io.ReadAll(stream))(t), want), true)
	})
}

func TestAStreamEndsWhenItsReaderLeaves(t *testing.T) {
	t.Parallel()
	forReaders(t, func(t *testing.T, offering, reading *peer.Streams) {
		ended := make(chan struct{})
		offer := offering.Offer(func(w io.Writer) error {
			defer close(ended)
			return portdtest.ErrorOf(io.Copy(w, rand.Reader))
		})
		stream := portdtest.Must(reading.Open(t.Context(), offer))(t)
		portdtest.Must(stream.Read(make([]byte, 1)))(t)
		portdtest.NoError(t, stream.Close())
		select {
		case <-ended:
		case <-time.After(portdtest.Patience):
			t.Fatal("the writer still runs")
		}
		portdtest.Fails(t, portdtest.ErrorOf(reading.Open(t.Context(), offer)), nil, "was not opened")
	})
}
