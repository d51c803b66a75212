package week

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/retry"
)

const (
	// visitors are the players who come through the load balancer, at servicePort, and stay for as long as their server runs.
	visitors    = 8
	servicePort = 7777

	packetInterval = 50 * time.Millisecond
	// silentAfter is when a player looks into why no answer has come. That alone is no failure.
	silentAfter = 2 * time.Second
	// greeting and its name are a server's answer to a packet.
	greeting = "this is "
)

// flow is a player's socket.
type flow struct{ net.Conn }

func dial(port int) (flow, error) {
	socket, err := net.Dial("udp", portdtest.Loopback(port))
	return flow{socket}, err
}

// ask sends one packet, and never repeats it.
func (f flow) ask(packet string) (string, error) {
	if _, err := f.Write([]byte(packet)); err != nil {
		return "", err
	}
	return f.read()
}

func (f flow) read() (string, error) {
	if err := f.SetReadDeadline(time.Now().Add(silentAfter)); err != nil {
		return "", err
	}
	answer := make([]byte, 256)
	size, err := f.Read(answer)
	return strings.TrimSpace(string(answer[:size])), err
}

func isSilence(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

func (s *studio) keepVisiting() {
	for retry.Sleep(s.open, packetInterval) {
		if err := s.visit(); err != nil && s.open.Err() == nil {
			s.t.Error(err)
			return
		}
	}
}

// visit opens a flow through the load balancer. It must stay on its first server for as long as that one answers anybody.
func (s *studio) visit() error {
	visitor, err := dial(servicePort)
	if err != nil {
		return err
	}
	defer visitor.Close()
	first, err := visitor.ask("hello")
	if err != nil {
		return nil //nolint:nilerr // the balancer may not know yet that a match has ended
	}
	server, err := s.Server(s.open, arena, strings.TrimPrefix(first, greeting))
	if err != nil {
		return err
	}

	for retry.Sleep(s.open, packetInterval) {
		answer, err := visitor.ask("hello")
		if answer != first && !answersAt(server.Ports[0].HostPort, first) {
			return nil
		}
		if isSilence(err) {
			// A server answers in order, so an answer that was only late has come by now.
			answer, err = visitor.read()
		}
		if answer != first {
			return fmt.Errorf("a visitor has lost its flow to %s, which still runs: it got %q, %v", server.Name, answer, err) //nolint:errorlint // err may be nil
		}
		s.packets.Add(1)
	}
	return nil
}

// answersAt asks a server at its own port.
func answersAt(port int, want string) bool {
	direct, err := dial(port)
	if err != nil {
		return false
	}
	defer direct.Close()
	answer, _ := direct.ask("hello")
	return answer == want
}
