package agones

import (
	"maps"
	"time"

	"github.com/portd/portd/api"
)

// lastAllocatedAnnotation changes at every claim, which is how a game learns of a second one.
const lastAllocatedAnnotation = "agones.dev/last-allocated"

// LabelsOf returns a server's labels, with the two that name its set.
func LabelsOf(server *api.Server) map[string]string {
	labels := make(map[string]string, len(server.Labels)+2)
	maps.Copy(labels, server.Labels)
	labels[api.FleetLabel], labels[api.SetLabel] = server.Set, server.Set
	return labels
}

// AnnotationsOf returns a server's annotations, with the time at which it was last allocated, unless that is zero.
func AnnotationsOf(server *api.Server, lastAllocated time.Time) map[string]string {
	annotations := make(map[string]string, len(server.Annotations)+1)
	maps.Copy(annotations, server.Annotations)
	if !lastAllocated.IsZero() {
		// Unlike time.RFC3339Nano this keeps trailing zeros, so the texts sort as their times do.
		annotations[lastAllocatedAnnotation] = lastAllocated.UTC().Format("2006-01-02T15:04:05.000000000Z07:00")
	}
	return annotations
}

// PortsOf returns the numbers at which players reach a server. A port that holds no host port has its containerPort.
func PortsOf(server *api.Server) []*Port {
	ports := make([]*Port, len(server.Ports))
	for i, port := range server.Ports {
		ports[i] = &Port{Name: port.Name, Port: int32(port.HostPort)}
		if port.PortPolicy == api.None {
			ports[i].Port = int32(port.ContainerPort)
		}
	}
	return ports
}

// AddressesOf returns the address of a server's node.
func AddressesOf(server *api.Server) []*Address {
	return []*Address{{Type: "ExternalIP", Address: server.Address}}
}
