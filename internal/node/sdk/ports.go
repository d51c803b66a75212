package sdk

import (
	"errors"
	"math"
	"net"
	"strconv"

	"github.com/portd/portd/internal/node/launch"
)

// Usual are the ports at which an SDK looks unless its variables say otherwise.
var Usual = Ports{GRPC: 9357, HTTP: 9358}

// Ports are those of a listener, on 127.0.0.1. The zero value stands for no listener.
type Ports struct {
	GRPC int `json:"grpc"`
	HTTP int `json:"http"`
}

// Environment returns the variables that tell a game the ports.
func (p Ports) Environment() []string {
	if p == (Ports{}) {
		return nil
	}
	return []string{"AGONES_SDK_GRPC_PORT=" + strconv.Itoa(p.GRPC), "AGONES_SDK_HTTP_PORT=" + strconv.Itoa(p.HTTP)}
}

// Blanks returns what stands for the ports in a command.
func (p Ports) Blanks() []launch.Blank {
	if p == (Ports{}) {
		return nil
	}
	return []launch.Blank{{Name: "sdk-grpc", Value: strconv.Itoa(p.GRPC)}, {Name: "sdk-http", Value: strconv.Itoa(p.HTTP)}}
}

// Sockets are the open ports of a listener.
type Sockets struct{ GRPC, HTTP *net.TCPListener }

// Ports returns their numbers.
func (s Sockets) Ports() Ports { return Ports{portOf(s.GRPC), portOf(s.HTTP)} }

// Close closes them in this process.
func (s Sockets) Close() {
	for _, socket := range []*net.TCPListener{s.GRPC, s.HTTP} {
		if socket != nil {
			_ = socket.Close() // a server may have closed it
		}
	}
}

func portOf(socket *net.TCPListener) int { return socket.Addr().(*net.TCPAddr).Port }

func listen(port int) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}

// Listen opens the ports. The system chooses one that is 0.
func (p Ports) Listen() (Sockets, error) {
	return listenTwice(func() (*net.TCPListener, error) { return listen(p.GRPC) }, func() (*net.TCPListener, error) { return listen(p.HTTP) })
}

// ListenAvoiding opens any two ports for which avoid is false.
func ListenAvoiding(avoid func(port int) bool) (Sockets, error) {
	one := func() (*net.TCPListener, error) { return listenAvoiding(avoid) }
	return listenTwice(one, one)
}

func listenTwice(grpc, http func() (*net.TCPListener, error)) (s Sockets, err error) {
	if s.GRPC, err = grpc(); err == nil {
		s.HTTP, err = http()
	}
	if err != nil {
		s.Close()
	}
	return s, err
}

// ErrNoPort says that every port is in use or to be avoided.
var ErrNoPort = errors.New("no port is left for the SDK")

// listenAvoiding tries the system's choice, and then the unprivileged ports from the top.
func listenAvoiding(avoid func(port int) bool) (*net.TCPListener, error) {
	const firstUnprivileged = 1024
	socket, err := listen(0)
	if err != nil || !avoid(portOf(socket)) {
		return socket, err
	}
	_ = socket.Close()
	for port := math.MaxUint16; port >= firstUnprivileged; port-- {
		if avoid(port) {
			continue
		}
		if socket, err := listen(port); err == nil {
			return socket, nil
		}
	}
	return nil, ErrNoPort
}
