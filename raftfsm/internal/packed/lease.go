package packed

import (
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Lease is a Header followed by the number of each pick, in request order.
//
// The request says how many picks there are, so bytes after the last can be told from them. That is the place for
// a field which most leases lack: a tag and a wire string, written only if it is set. A lease without it then keeps its
// size and its bytes. Parse refuses such bytes, so a feature level must gate the first. Put the field in Header too,
// since a lease that gets another TTL is packed again from its Header.
type Lease string

// Header is all of a lease but its picked numbers.
type Header struct {
	ID      string
	Serial  uint64
	Created int64 // Unix seconds
	Request Request
	Labels  Labels
	TTL     time.Duration
	// Owned says that a record of portd's own stands behind the lease.
	Owned bool
	// Stopping says that TTL is a last grace, which no renewal extends.
	Stopping bool
}

// AppendLease appends a Lease. ports is the unpacked request with its picks filled in.
func AppendLease(dst []byte, h Header, ports []api.Port) []byte {
	dst = wire.AppendString(dst, h.ID)
	dst = wire.AppendUint(dst, h.Serial)
	dst = wire.AppendUint(dst, uint64(h.Created))
	dst = wire.AppendString(dst, h.Request)
	dst = wire.AppendString(dst, h.Labels)
	dst = wire.AppendDuration(dst, h.TTL)
	dst = wire.AppendBool(wire.AppendBool(dst, h.Owned), h.Stopping)
	for i := range ports {
		if ports[i].PortPolicy.Picks() {
			dst = wire.AppendInt(dst, ports[i].HostPort)
		}
	}
	return dst
}

func readHeader(r *wire.Reader) Header {
	return Header{
		ID:       r.Text(),
		Serial:   r.Uint(),
		Created:  int64(r.Uint()),
		Request:  Request(r.Text()),
		Labels:   Labels(r.Text()),
		TTL:      r.Duration(),
		Owned:    r.Bool(),
		Stopping: r.Bool(),
	}
}

// Header returns the lease's header. Its strings share the lease's memory.
func (l Lease) Header() Header {
	r := wire.NewReader(l)
	return readHeader(&r)
}

// ID is the header's, at less cost.
func (l Lease) ID() string {
	r := wire.NewReader(l)
	return r.Text()
}

// Check returns an error unless l is well formed. The other methods assume that it is.
func (l Lease) Check() error {
	var few [4]api.Port
	_, _, err := l.Parse(few[:0])
	return err
}

// Ports returns the lease's entries with their numbers, TCPUDP not split. It
// reuses the memory of scratch.
func (l Lease) Ports(scratch []api.Port) []api.Port {
	_, ports, _ := l.Parse(scratch)
	return ports
}

// HeaderAndPorts is both, at the cost of Ports alone.
func (l Lease) HeaderAndPorts(scratch []api.Port) (Header, []api.Port) {
	header, ports, _ := l.Parse(scratch)
	return header, ports
}

// Parse is HeaderAndPorts and Check, at the cost of one.
func (l Lease) Parse(scratch []api.Port) (Header, []api.Port, error) {
	r := wire.NewReader(l)
	header := readHeader(&r)
	ports, err := header.Request.Unpack(scratch[:0])
	if err != nil {
		return header, nil, err
	}
	for i := range ports {
		p := &ports[i]
		if !p.PortPolicy.Picks() {
			continue
		}
		if p.HostPort = r.Int(api.MaxPort); p.HostPort == 0 || p.LastPort() > api.MaxPort {
			r.Fail()
		}
		if p.PortPolicy == api.Passthrough {
			p.ContainerPort = p.HostPort
		}
	}
	return header, ports, r.Close()
}

// Unpack returns the lease as the API shows it at its grant or renewal.
func (l Lease) Unpack(node string) api.Lease { return l.UnpackOver([]api.Port{}, node) }

// UnpackOver is Unpack, but reuses the memory of scratch, which must not be nil, for the ports.
func (l Lease) UnpackOver(scratch []api.Port, node string) api.Lease {
	h, ports := l.HeaderAndPorts(scratch)
	for i := 0; i < len(ports); i++ {
		if ports[i].Protocol == api.TCPUDP {
			tcp, udp := ports[i].Split()
			ports = slices.Replace(ports, i, i+1, tcp, udp)
		}
	}
	return api.Lease{
		Node:      node,
		ID:        h.ID,
		Serial:    h.Serial,
		CreatedAt: time.Unix(h.Created, 0).UTC(),
		Ports:     ports,
		Labels:    h.Labels.Unpack(),
		TTL:       api.Duration(h.TTL),
		ExpiresIn: api.Duration(h.TTL),
		Stopping:  h.Stopping,
	}
}
