package packed

import (
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Lease is a Header followed by the number of each pick, in request order.
//
// A field that most leases lack has a flag, and is written only if that is set. A lease without it then keeps its
// size and its bytes. Parse refuses a flag that it does not know, so a feature level must gate each new one.
type Lease string

// The flags of a Header.
const (
	flagStopping = 1 << iota
	flagRequests
	flagMillis
	flagBy
	flagTeam
	allFlags = flagStopping | flagRequests | flagMillis | flagBy | flagTeam
)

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
	// Requests count against the node's resources.
	Requests api.Amounts
	// Millis is the part of a second that Created lacks. It tells the history which of two leases held a port at an instant.
	Millis int
	// By is the name of the token that was granted it, and Team the team whose lease it is.
	By, Team string
}

// CreatedMillis returns the time of the grant in Unix milliseconds.
func (h *Header) CreatedMillis() int64 { return 1000*h.Created + int64(h.Millis) }

// maxAmount is above any quantity that the API accepts.
const maxAmount = 1 << 60

// AppendAmounts appends amounts that are not negative.
func AppendAmounts(dst []byte, a api.Amounts) []byte {
	return wire.AppendUint(wire.AppendUint(dst, uint64(a.MilliCPU)), uint64(a.MemoryBytes))
}

// ReadAmounts reads what [AppendAmounts] wrote.
func ReadAmounts(r *wire.Reader) api.Amounts {
	cpu, memory := r.Uint(), r.Uint()
	if max(cpu, memory) > maxAmount {
		r.Fail()
		return api.Amounts{}
	}
	return api.Amounts{MilliCPU: int64(cpu), MemoryBytes: int64(memory)}
}

// AppendLease appends a Lease. ports is the unpacked request with its picks filled in.
func AppendLease(dst []byte, h Header, ports []api.Port) []byte {
	dst = wire.AppendString(dst, h.ID)
	dst = wire.AppendUint(dst, h.Serial)
	dst = wire.AppendUint(dst, uint64(h.Created))
	dst = wire.AppendString(dst, h.Request)
	dst = wire.AppendString(dst, h.Labels)
	dst = wire.AppendDuration(dst, h.TTL)
	dst = wire.AppendBool(dst, h.Owned)
	flags := len(dst)
	dst = append(dst, 0)
	if h.Stopping {
		dst[flags] |= flagStopping
	}
	if h.Requests != (api.Amounts{}) {
		dst[flags] |= flagRequests
		dst = AppendAmounts(dst, h.Requests)
	}
	if h.Millis != 0 {
		dst[flags] |= flagMillis
		dst = wire.AppendInt(dst, h.Millis)
	}
	if h.By != "" {
		dst[flags] |= flagBy
		dst = wire.AppendString(dst, h.By)
	}
	if h.Team != "" {
		dst[flags] |= flagTeam
		dst = wire.AppendString(dst, h.Team)
	}
	for i := range ports {
		if ports[i].PortPolicy.Picks() {
			dst = wire.AppendInt(dst, ports[i].HostPort)
		}
	}
	return dst
}

func (h *Header) read(r *wire.Reader) {
	h.ID = r.Text()
	h.Serial = r.Uint()
	h.Created = int64(r.Uint())
	h.Request = Request(r.Text())
	h.Labels = Labels(r.Text())
	h.TTL = r.Duration()
	h.Owned = r.Bool()
	flags := r.Int(allFlags)
	h.Stopping = flags&flagStopping != 0
	if flags&flagRequests != 0 {
		h.Requests = ReadAmounts(r)
	}
	if flags&flagMillis != 0 {
		h.Millis = r.Int(999)
	}
	if flags&flagBy != 0 {
		h.By = r.Text()
	}
	if flags&flagTeam != 0 {
		h.Team = r.Text()
	}
}

// Header returns the lease's header. Its strings share the lease's memory.
func (l Lease) Header() (h Header) {
	r := wire.NewReader(l)
	h.read(&r)
	return h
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
	var header Header
	header.read(&r)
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
	var requests *api.Resources
	if h.Requests != (api.Amounts{}) {
		requests = new(h.Requests.Resources())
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
		Requests:  requests,
		Team:      h.Team,
	}
}
