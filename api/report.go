package api

import "cmp"

// MaxEventMessageBytes bounds the message of a reported event.
const MaxEventMessageBytes = 4 << 10

// Ingress is where clients reach a balancer. It has an IP, a host name, or both.
type Ingress struct {
	IP       string `json:"ip,omitzero"`
	Hostname string `json:"hostname,omitzero"`
}

// ServiceReport is the body of POST /v1/services/{name}/report. What it leaves out stays as it is.
type ServiceReport struct {
	// UID must be the service's.
	UID string `json:"uid"`
	// Class is that of the balancer which reports. With it, a balancer that a
	// service has left clears neither the finalizer nor the ingress of the next.
	Class     *string `json:"class,omitzero"`
	Finalizer *bool   `json:"finalizer,omitzero"`
	// Ingress, unless it is nil, replaces the service's.
	Ingress []Ingress `json:"ingress,omitzero"`
	Event   *Event    `json:"event,omitzero"`
	// Serving lets the stopped servers of the service's set be told to stop. It is not stored.
	Serving *ServerListVersion `json:"serving,omitzero"`
}

// ServerListVersion names one state of the list of a set's servers. In a report it says that the
// balancer sends nothing new to any server that was not Ready, Reserved or Allocated in that list.
type ServerListVersion struct {
	Set string `json:"set"`
	// Version is that of the first page of the list, read without a filter.
	Version string `json:"version"`
}

// Normalize checks the report.
func (r *ServiceReport) Normalize() error {
	var classErr *Error
	if r.Class != nil {
		classErr = checkText("class", *r.Class, MaxNameBytes)
	}
	return orNil(checkKey("uid", r.UID), classErr, normalizeEach("ingress", r.Ingress, MaxAddresses, (*Ingress).normalize),
		r.Event.normalize().within("event"), r.Serving.normalize().within("serving"))
}

func (v *ServerListVersion) normalize() (err *Error) {
	if v == nil {
		return nil
	}
	v.Set, err = normalizeName("set", v.Set)
	return cmp.Or(err, checkKey("version", v.Version))
}

func (i *Ingress) normalize() *Error {
	switch {
	case *i == Ingress{}:
		return Invalidf("ip", "or a hostname is required")
	case i.IP != "":
		return cmp.Or(normalizeIP("ip", &i.IP), checkText("hostname", i.Hostname, MaxNameBytes))
	default:
		return checkText("hostname", i.Hostname, MaxNameBytes)
	}
}

func (e *Event) normalize() (err *Error) {
	if e == nil {
		return nil
	}
	if len(e.Message) > MaxEventMessageBytes {
		return Invalidf("message", "is %d bytes long; the limit is %d", len(e.Message), MaxEventMessageBytes)
	}
	e.Count = 1
	e.Type, err = normalizeEnum("type", cmp.Or(e.Type, Normal), Normal, Warning)
	return cmp.Or(err, checkKey("reason", e.Reason))
}
