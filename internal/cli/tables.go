package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

// absent fills an empty cell, so that every row has as many words as the header.
const absent = "-"

func printLeases(w io.Writer, leases []api.Lease) {
	printTable(w, leases,
		always("NODE", func(l api.Lease) string { return l.Node }),
		always("ID", func(l api.Lease) string { return l.ID }),
		always("SERIAL", func(l api.Lease) string { return strconv.FormatUint(l.Serial, 10) }),
		always("PORTS", func(l api.Lease) string { return portsCell(l.Ports) }),
		always("EXPIRES", func(l api.Lease) string { return expiryCell(l.TTL, l.ExpiresIn) }),
		ifAny("TEAM", func(l api.Lease) string { return l.Team }),
		always("LABELS", func(l api.Lease) string { return labelsCell(l.Labels) }))
}

func printRanges(w io.Writer, ranges []api.Range) {
	row(w, "NAME", "PORTS", "COOLDOWN")
	for _, r := range ranges {
		cooldown := absent
		if r.Cooldown != 0 {
			cooldown = r.Cooldown.String()
		}
		row(w, r.Name, r.Ports, cooldown)
	}
}

func printTeams(w io.Writer, teams []api.Team) {
	printTable(w, teams,
		always("NAME", func(t api.Team) string { return t.Name }),
		always("LEASES", func(t api.Team) string { return strconv.Itoa(t.Status.Leases) }),
		always("PORTS", func(t api.Team) string { return strconv.Itoa(t.Status.Ports) + "/" + quotaCell(t.MaxPorts) }),
		always("PER-NODE", func(t api.Team) string { return quotaCell(t.PortsPerNode) }),
		always("RANGES", func(t api.Team) string { return strings.Join(t.Ranges, ",") }),
		always("NAMES", func(t api.Team) string { return strings.Join(t.Names, ",") }))
}

func quotaCell(quota *int) string {
	if quota == nil {
		return ""
	}
	return strconv.Itoa(*quota)
}

func printNodes(w io.Writer, nodes []api.Node) {
	printTable(w, nodes,
		always("NAME", func(n api.Node) string { return n.Name }),
		always("STATE", nodeStateCell),
		always("ADDRESS", func(n api.Node) string { return n.Address }),
		always("LEASES", leasesCell),
		always("FREE", func(n api.Node) string {
			return pairsCell(n.Status.Ranges, func(r api.RangeStatus) string { return strconv.Itoa(r.Free) })
		}),
		ifAny("CPU", func(n api.Node) string { return requestedCell(n.Status.Requested.CPU, n.Resources.CPU) }),
		ifAny("MEMORY", func(n api.Node) string { return requestedCell(n.Status.Requested.Memory, n.Resources.Memory) }),
		ifAny("TEAM", func(n api.Node) string { return n.Team }),
		always("LABELS", func(n api.Node) string { return labelsCell(n.Labels) }))
}

func leasesCell(n api.Node) string {
	if n.Capacity == nil {
		return strconv.Itoa(n.Status.Leases)
	}
	return fmt.Sprintf("%d/%d", n.Status.Leases, *n.Capacity)
}

// requestedCell writes how much of a node's resource its servers request: 1500m/16.
func requestedCell(requested, total api.Quantity) string {
	return onlyIf(total != "", fmt.Sprintf("%s/%s", cmp.Or(requested, "0"), total))
}

func onlyIf(shown bool, cell string) string {
	if shown {
		return cell
	}
	return ""
}

func printPlacements(w io.Writer, placements []api.Placement) {
	row(w, "NAME", "STATE", "NODE", "ADDRESS", "PORTS", "EXPIRES", "LABELS")
	for _, p := range placements {
		row(w, p.Name, string(p.State), cmp.Or(p.Node, absent), cmp.Or(p.Address, absent),
			portsCell(p.Ports), expiryCell(p.TTL, p.ExpiresIn), labelsCell(p.Labels))
	}
}

func nodeStateCell(n api.Node) string {
	state := "not-ready"
	switch {
	case n.Status.Virtual:
		state = "virtual"
	case n.Status.Unregistered:
		state = "unregistered"
	case n.Status.Ready:
		state = "ready"
	}
	if n.Cordoned {
		state += ",cordoned"
	}
	if n.Draining {
		state += ",draining"
	}
	if n.Status.NeedsSync {
		state += ",needs-sync"
	}
	return state
}

// portsCell writes entries such as game=7000/udp and 10.0.0.1:80-81/tcp.
func portsCell(ports []api.Port) string {
	var entries []string
	for _, p := range ports {
		entry := strconv.Itoa(p.HostPort)
		if p.Count > 1 {
			entry += "-" + strconv.Itoa(p.LastPort())
		}
		if p.HostIP != "" {
			entry = net.JoinHostPort(p.HostIP, entry)
		}
		if p.PortPolicy == api.None {
			entry = "none"
		}
		if p.Name != "" {
			entry = p.Name + "=" + entry
		}
		entries = append(entries, fmt.Sprintf("%s/%s", entry, strings.ToLower(string(p.Protocol))))
	}
	return cmp.Or(strings.Join(entries, ","), absent)
}

func expiryCell(ttl, expiresIn api.Duration) string {
	if ttl == 0 {
		return "never"
	}
	return time.Duration(expiresIn).Round(time.Second).String()
}

func labelsCell(labels api.Labels) string {
	return pairsCell(labels, func(value string) string { return value })
}

func pairsCell[V any](entries map[string]V, text func(V) string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		pairs = append(pairs, key+"="+text(entries[key]))
	}
	return cmp.Or(strings.Join(pairs, ","), absent)
}
