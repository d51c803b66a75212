package api

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Limits on a service.
const (
	MaxServicePorts    = 1000
	MaxAnnotationBytes = 256 << 10
	MaxAnnotations     = 1000
	// MaxAddresses bounds each of its source ranges, external IPs and ingress.
	MaxAddresses = 1000
)

// ServicePrefix is what the holder of a service's node ports has before its name.
const ServicePrefix = "service/"

// ServiceType says what a service holds, and whether it has a balancer.
type ServiceType string

// The types of service.
const (
	// NodePort holds its port numbers on every node.
	NodePort ServiceType = "NodePort"
	// LoadBalancer is a NodePort service that a balancer serves.
	LoadBalancer ServiceType = "LoadBalancer"
	// ClusterIP holds nothing.
	ClusterIP ServiceType = "ClusterIP"
)

// TrafficPolicy says which nodes are backends.
type TrafficPolicy string

// The traffic policies.
const (
	// TrafficCluster leaves out the nodes that are not ready.
	TrafficCluster TrafficPolicy = "Cluster"
	// TrafficLocal keeps them, for the balancer to find out at the health-check port.
	TrafficLocal TrafficPolicy = "Local"
)

// Affinity says whether a client keeps its backend.
type Affinity string

// The kinds of affinity.
const (
	AffinityNone     Affinity = "None"
	AffinityClientIP Affinity = "ClientIP"
)

// Service holds port numbers on every node, present and future, and can have a
// load balancer kept pointing at the right machines.
type Service struct {
	Name string `json:"name"`
	// Namespace scopes nothing, but portd apply replaces no service from another.
	Namespace string `json:"namespace,omitzero"`
	// Type defaults to NodePort.
	Type  ServiceType   `json:"type,omitzero"`
	Ports []ServicePort `json:"ports"`
	// Set, if given, makes that set's servers the backends. Then no node port is held.
	Set string `json:"set,omitzero"`
	// ExternalTrafficPolicy defaults to Cluster.
	ExternalTrafficPolicy TrafficPolicy `json:"externalTrafficPolicy,omitzero"`
	// HealthCheckNodePort is held by a Local service, like a node port.
	HealthCheckNodePort int `json:"healthCheckNodePort,omitzero"`
	// AvoidNodePorts are numbers that this request's picks pass over, such as those
	// that other services are about to be given. They are not stored.
	AvoidNodePorts []int `json:"avoidNodePorts,omitempty"`

	// These are for the balancer.

	LoadBalancerClass        string   `json:"loadBalancerClass,omitzero"`
	LoadBalancerIP           string   `json:"loadBalancerIP,omitzero"`
	LoadBalancerSourceRanges []string `json:"loadBalancerSourceRanges,omitempty"`
	ExternalIPs              []string `json:"externalIPs,omitempty"`
	// SessionAffinity defaults to None.
	SessionAffinity Affinity          `json:"sessionAffinity,omitzero"`
	Annotations     map[string]string `json:"annotations,omitempty"`

	Labels Labels `json:"labels,omitempty"`

	// The rest is read-only.

	UID string `json:"uid,omitzero"`
	// Deleting is set from a DELETE until the finalizer is cleared.
	Deleting bool `json:"deleting,omitzero"`
	// Finalizer says that a balancer has something to remove. FinalizerClasses
	// says which do: after a change of class, two may.
	Finalizer        bool          `json:"finalizer,omitzero"`
	FinalizerClasses []string      `json:"finalizerClasses,omitempty"`
	Status           ServiceStatus `json:"status"`
	Events           []Event       `json:"events"`
	// Version differs after every change to the service, or to the backends that it shows.
	Version string `json:"version,omitzero"`
}

// ServicePort is one port of a service.
type ServicePort struct {
	Name string `json:"name,omitzero"`
	// Protocol is TCP, the default, UDP or SCTP.
	Protocol Protocol `json:"protocol,omitzero"`
	// Port is where the balancer listens.
	Port int `json:"port"`
	// TargetPort says which of a server's ports is meant. It counts only with a set.
	TargetPort TargetPort `json:"targetPort,omitzero"`
	// NodePort, if not given, is kept or picked.
	NodePort int `json:"nodePort,omitzero"`
}

// ServiceStatus is how a service is reached, and what it reaches.
type ServiceStatus struct {
	Ingress []Ingress `json:"ingress,omitempty"`
	// Backends are derived, not stored. Only a GET of one service has them.
	Backends []Backend `json:"backends,omitzero"`
	// BackendsSilent says that nodes whose heartbeats have lapsed are among the Backends now.
	BackendsSilent bool `json:"backendsSilent,omitzero"`
	// FormerNodePorts were freed by a request that still named them, such as one
	// that only changed the type to ClusterIP. Later requests may name them too.
	FormerNodePorts []int `json:"formerNodePorts,omitempty"`
}

// WantsBalancer reports whether the balancer of a class is to serve the service.
func (s *Service) WantsBalancer(class string) bool {
	return s.Type == LoadBalancer && s.LoadBalancerClass == class && !s.Deleting
}

// Normalize checks a request, fills in its defaults, and clears what is read-only.
func (s *Service) Normalize() error {
	s.UID, s.Deleting, s.Finalizer, s.FinalizerClasses, s.Status, s.Events, s.Version = "", false, false, nil, ServiceStatus{}, nil, ""
	var nameErr, namespaceErr, typeErr, setErr, policyErr, affinityErr, ipErr *Error
	s.Name, nameErr = normalizeName("name", s.Name)
	s.Namespace, namespaceErr = normalizeNamespace(s.Namespace)
	s.Type, typeErr = normalizeEnum("type", cmp.Or(s.Type, NodePort), NodePort, LoadBalancer, ClusterIP)
	s.ExternalTrafficPolicy, policyErr = normalizeEnum("externalTrafficPolicy", cmp.Or(s.ExternalTrafficPolicy, TrafficCluster), TrafficCluster, TrafficLocal)
	s.SessionAffinity, affinityErr = normalizeEnum("sessionAffinity", cmp.Or(s.SessionAffinity, AffinityNone), AffinityNone, AffinityClientIP)
	if s.Set != "" {
		s.Set, setErr = normalizeName("set", s.Set)
	}
	if s.LoadBalancerIP != "" {
		ipErr = normalizeIP("loadBalancerIP", &s.LoadBalancerIP)
	}
	return orNil(nameErr, namespaceErr, typeErr, s.normalizePorts(), setErr, policyErr, checkBetween("healthCheckNodePort", s.HealthCheckNodePort, 0, MaxPort),
		checkAvoided(s.AvoidNodePorts), checkText("loadBalancerClass", s.LoadBalancerClass, MaxNameBytes), ipErr,
		normalizeAddresses("loadBalancerSourceRanges", s.LoadBalancerSourceRanges, normalizeCIDR),
		normalizeAddresses("externalIPs", s.ExternalIPs, normalizeIP), affinityErr, checkAnnotations(s.Annotations, MaxAnnotationBytes), s.Labels.check("labels"))
}

func (s *Service) normalizePorts() *Error {
	if len(s.Ports) == 0 {
		if s.Ports = []ServicePort{}; s.Type != ClusterIP {
			return Invalidf("ports", `needs at least one entry, such as {"port":80}`)
		}
	}
	type numbered struct {
		protocol Protocol
		port     int
	}
	names, ports, nodePorts := map[string]bool{}, map[numbered]bool{}, map[numbered]bool{}
	return normalizeEach("ports", s.Ports, MaxServicePorts, func(p *ServicePort) *Error {
		switch err := p.normalize(); {
		case err != nil:
			return err
		case p.Name != "" && names[p.Name]:
			return Invalidf("name", "%q is that of an earlier entry", p.Name)
		case ports[numbered{p.Protocol, p.Port}]:
			return Invalidf("port", "%d/%s is that of an earlier entry", p.Port, p.Protocol)
		case p.NodePort != 0 && nodePorts[numbered{p.Protocol, p.NodePort}]:
			return Invalidf("nodePort", "%d/%s is that of an earlier entry", p.NodePort, p.Protocol)
		case p.NodePort != 0 && p.NodePort == s.HealthCheckNodePort:
			return Invalidf("nodePort", "%d is the healthCheckNodePort too", p.NodePort)
		}
		names[p.Name], ports[numbered{p.Protocol, p.Port}], nodePorts[numbered{p.Protocol, p.NodePort}] = true, true, true
		return nil
	})
}

func (p *ServicePort) normalize() (err *Error) {
	p.Protocol, err = normalizeEnum("protocol", cmp.Or(p.Protocol, TCP), TCP, UDP, SCTP)
	return cmp.Or(checkText("name", p.Name, MaxNameBytes), err, checkBetween("port", p.Port, 1, MaxPort),
		checkText("targetPort", p.TargetPort.Name, MaxNameBytes), checkBetween("targetPort", p.TargetPort.Number, 0, MaxPort),
		checkBetween("nodePort", p.NodePort, 0, MaxPort))
}

func checkAvoided(numbers []int) *Error {
	if len(numbers) > MaxPort {
		return Invalidf("avoidNodePorts", "has more than %d entries", MaxPort)
	}
	for i, number := range numbers {
		if err := checkBetween("avoidNodePorts", number, 1, MaxPort); err != nil {
			return err.at(i)
		}
	}
	return nil
}

func normalizeAddresses(field string, list []string, normalize func(field string, text *string) *Error) *Error {
	if len(list) > MaxAddresses {
		return Invalidf(field, "has more than %d entries", MaxAddresses)
	}
	for i := range list {
		if err := normalize(field, &list[i]); err != nil {
			return err.at(i)
		}
	}
	return nil
}

func normalizeIP(field string, text *string) *Error {
	ip, err := netip.ParseAddr(strings.TrimSpace(*text))
	if err != nil || ip.Zone() != "" {
		return Invalidf(field, "%.256q must be an IP address", *text)
	}
	*text = ip.Unmap().String()
	return nil
}

func normalizeCIDR(field string, text *string) *Error {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(*text))
	if err != nil {
		return Invalidf(field, `%.256q must be a range of addresses, such as "10.0.0.0/8"`, *text)
	}
	*text = prefix.String()
	return nil
}

// checkAnnotations lets a value be any text, as providers keep whole documents there.
func checkAnnotations(annotations map[string]string, maxBytes int) *Error {
	if len(annotations) == 0 {
		return nil
	}
	if len(annotations) > MaxAnnotations {
		return Invalidf("annotations", "has more than %d entries", MaxAnnotations)
	}
	bytes := 0
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if checkKey("annotations", key) != nil {
			return Invalidf("annotations", "has the key %.256q; a key is 1 to %d bytes of printable text", key, MaxNameBytes)
		}
		if bytes += len(key) + len(annotations[key]); bytes > maxBytes {
			return Invalidf("annotations", "are over the limit of %d KiB in all", maxBytes>>10)
		}
	}
	return nil
}
