package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

func printServices(w io.Writer, services []api.Service) {
	row(w, "NAME", "TYPE", "PORTS", "TRAFFIC", "SET", "INGRESS", "LABELS")
	for _, s := range services {
		serviceType, traffic := string(s.Type), string(s.ExternalTrafficPolicy)
		if s.Deleting {
			serviceType += ",deleting"
		}
		if s.HealthCheckNodePort != 0 {
			traffic += ":" + strconv.Itoa(s.HealthCheckNodePort)
		}
		row(w, s.Name, serviceType, servicePortsCell(s), traffic, cmp.Or(s.Set, absent), ingressCell(s), labelsCell(s.Labels))
	}
}

func servicePortsCell(s api.Service) string {
	return listCell(s.Ports, func(p api.ServicePort) string { return mappingCell(p.Name, p.Port, p.NodePort, p.Protocol) })
}

func ingressCell(s api.Service) string {
	if s.Type == api.LoadBalancer && !s.Deleting && len(s.Status.Ingress) == 0 {
		return "pending"
	}
	return listCell(s.Status.Ingress, func(i api.Ingress) string { return cmp.Or(i.IP, i.Hostname) })
}

// printBackends prints a service's backends, if it has any.
func printBackends(w io.Writer, s api.Service) {
	if len(s.Status.Backends) == 0 {
		return
	}
	row(w)
	row(w, "NODE", "ADDRESS", "PORTS", "SERVER")
	for _, b := range s.Status.Backends {
		ports := listCell(b.Ports, func(p api.BackendPort) string { return mappingCell(p.Name, p.ServicePort, p.Port, p.Protocol) })
		row(w, b.Node, b.Address, ports, cmp.Or(b.Server, absent))
	}
}

// mappingCell writes a service's port, and where that leads if it is known: rtp=5004:30000/udp.
func mappingCell(name string, port, behind int, protocol api.Protocol) string {
	cell := strconv.Itoa(port)
	if name != "" {
		cell = name + "=" + cell
	}
	if behind != 0 {
		cell += ":" + strconv.Itoa(behind)
	}
	return fmt.Sprintf("%s/%s", cell, strings.ToLower(string(protocol)))
}

func listCell[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return cmp.Or(strings.Join(texts, ","), absent)
}
