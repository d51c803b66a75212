package nftables

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// family has nft's words for IPv4 or IPv6. The shared sets exist once for each, and end in its digit.
type family struct{ header, addressType, digit string }

var families = [...]family{{"ip", "ipv4_addr", "4"}, {"ip6", "ipv6_addr", "6"}}

func (l listener) family() family {
	if l.at.Addr().Is4() {
		return families[0]
	}
	return families[1]
}

// name returns that of the listener's chain, and of its map of backends.
func (l listener) name() string {
	return fmt.Sprintf("%v-%s-%d", l.protocol, strings.ReplaceAll(l.at.Addr().String(), ":", "_"), l.at.Port())
}

// key returns the listener as the shared sets have it.
func (l listener) key() string {
	return fmt.Sprintf("%v . %d . %d", l.at.Addr(), uint8(l.protocol), l.at.Port())
}

func pair(target netip.AddrPort) string {
	return fmt.Sprintf("%v . %d", target.Addr(), target.Port())
}

// script is one transaction for nft.
type script struct {
	table string
	text  bytes.Buffer
}

// command adds one command about an object of the table.
func (s *script) command(verb, format string, args ...any) {
	fmt.Fprintf(&s.text, "%s inet %s %s\n", verb, s.table, fmt.Sprintf(format, args...))
}

func (s *script) elements(verb, set string, elements ...string) {
	if len(elements) > 0 {
		s.command(verb+" element", "%s { %s }", set, strings.Join(elements, ", "))
	}
}

// removeTable adds the table first, as it is an error to delete what does not exist.
func (s *script) removeTable() {
	s.command("add table", "")
	s.command("delete table", "")
}

// writeShared writes what all listeners share, and keeps the elements of its sets:
//
//   - listeners leads from an address, protocol and port to a listener's chain;
//   - targets has each listener's targets, and so tells the provider's flows from all others.
func (s *script) writeShared() {
	s.command("add table", "")
	for _, chain := range [...]struct {
		hook     string
		priority int
	}{{"prerouting", -100}, {"output", -100}, {"input", 100}, {"postrouting", 100}} {
		s.command("add chain", "%s { type nat hook %[1]s priority %d; policy accept; }", chain.hook, chain.priority)
		s.command("flush chain", "%s", chain.hook)
	}
	for _, f := range families {
		listenerType, targetType := f.addressType+" . inet_proto . inet_service", f.addressType+" . inet_service"
		s.command("add map", "listeners%s { type %s : verdict; }", f.digit, listenerType)
		s.command("add set", "targets%s { type %s . %s; }", f.digit, listenerType, targetType)
		for _, hook := range [...]string{"prerouting", "output"} {
			s.command("add rule", "%s %s daddr . meta l4proto . th dport vmap @listeners%s", hook, f.header, f.digit)
		}
	}
	s.writeAffinityRules()
	for _, f := range families {
		for _, p := range [...]protocol{tcp, udp, sctp} {
			own := fmt.Sprintf("%s %s . %s @targets%s", translated(p), f.trackedListener(), f.trackedTarget(), f.digit)
			s.command("add rule", "postrouting meta oiftype != loopback %s masquerade fully-random", own)
			// A UDP server on this machine that listens on all addresses answers from the one nearest to
			// its client. Only an answer from the target is translated back, so the client appears there.
			for _, local := range [...]string{"input", "postrouting meta oiftype loopback"} {
				s.command("add rule", "%s %s snat %s to %[3]s daddr fully-random", local, own, f.header)
			}
		}
	}
}

// translated matches the translated flows of a protocol. nft knows the type of a tracked port
// only in a rule that names the protocol.
func translated(p protocol) string { return fmt.Sprintf("ct status dnat meta l4proto %d", uint8(p)) }

func (f family) trackedListener() string {
	return "ct original " + f.header + " daddr . meta l4proto . ct original proto-dst"
}

func (f family) trackedTarget() string { return "ct reply " + f.header + " saddr . ct reply proto-src" }

// writeRoute writes the difference between two routes of a listener, either of which may be nil.
func (s *script) writeRoute(l listener, before, after *route) {
	if before == nil && after == nil {
		return
	}
	s.writeTargets(l, before, after)
	// All else of a route that is not known, or is another service's, is removed and written anew.
	if before != nil && (after == nil || before.inherited || before.uid != after.uid) {
		s.removeListener(l, before)
		before = nil
	}
	if after == nil {
		return
	}
	isNew := before == nil
	if isNew {
		before = &route{}
		s.addListener(l, after)
	}
	if !isNew && before.sticky == after.sticky && slices.Equal(before.allowed, after.allowed) && slices.Equal(before.backends, after.backends) {
		return
	}
	if after.remembers(l) && !before.remembers(l) {
		s.elements("add", stickySet, l.key())
	} else if before.remembers(l) && !after.remembers(l) {
		s.elements("delete", stickySet, l.key())
	}
	choices := after.choices(l)
	s.writeBackends(l, before.choices(l), choices)
	s.writeRules(l, after, len(choices))
}

func (s *script) addListener(l listener, r *route) {
	f := l.family()
	s.command("add chain", "%s", l.name())
	s.command("add map", "%s { typeof numgen random mod 1 : %s daddr . %v dport; }", l.name(), f.header, l.protocol)
	s.elements("add", "listeners"+f.digit, fmt.Sprintf(`%s comment "%s %s" : goto %s`, l.key(), r.service, r.uid, l.name()))
}

func (s *script) removeListener(l listener, r *route) {
	if r.remembers(l) {
		s.elements("add", stickySet, l.key())
		s.elements("delete", stickySet, l.key())
	}
	s.elements("delete", "listeners"+l.family().digit, l.key())
	s.command("flush chain", "%s", l.name())
	s.command("delete chain", "%s", l.name())
	s.command("delete map", "%s", l.name())
}

func (s *script) writeTargets(l listener, before, after *route) {
	var was, now map[netip.AddrPort]holder
	if before != nil {
		was = before.targets
	}
	if after != nil {
		now = after.targets
	}
	var removed, added []string
	for target, holder := range was {
		if now[target] != holder {
			removed = append(removed, l.key()+" . "+pair(target))
		}
	}
	for target, holder := range now {
		if was[target] != holder {
			added = append(added, fmt.Sprintf(`%s . %s comment "%s"`, l.key(), pair(target), holder))
		}
	}
	s.elements("delete", "targets"+l.family().digit, removed...)
	s.elements("add", "targets"+l.family().digit, added...)
}

func (s *script) writeBackends(l listener, before, after []netip.AddrPort) {
	var removed, added []string
	for i, backend := range before {
		if i >= len(after) || after[i] != backend {
			removed = append(removed, strconv.Itoa(i))
		}
	}
	for i, backend := range after {
		if i >= len(before) || before[i] != backend {
			added = append(added, fmt.Sprintf("%d : %s", i, pair(backend)))
		}
	}
	s.elements("delete", l.name(), removed...)
	s.elements("add", l.name(), added...)
}

func (s *script) writeRules(l listener, r *route, choices int) {
	f := l.family()
	rule := func(format string, args ...any) {
		s.command("add rule", "%s %s", l.name(), fmt.Sprintf(format, args...))
	}
	s.command("flush chain", "%s", l.name())

	var allowed []string
	for _, prefix := range outermost(r.allowed) {
		if prefix.Addr().Is4() == l.at.Addr().Is4() {
			allowed = append(allowed, prefix.String())
		}
	}
	switch {
	case len(allowed) > 0:
		rule("%s saddr != { %s } drop", f.header, strings.Join(allowed, ", "))
	case len(r.allowed) > 0:
		rule("drop")
		return
	}

	translate := fmt.Sprintf("meta l4proto %d dnat %s to", uint8(l.protocol), f.header)
	switch {
	case len(r.backends) == 0 && l.protocol == tcp:
		rule("reject with tcp reset")
		return
	case len(r.backends) == 0:
		rule("reject")
		return
	case r.sticky:
		if r.remembers(l) {
			rule("%s ip daddr . meta l4proto . th dport . ip saddr map @%s", translate, affinityMap)
		}
		rule("%s jhash %s saddr mod %d seed 1 map @%s", translate, f.header, choices, l.name())
	default:
		rule("%s numgen random mod %d map @%s", translate, choices, l.name())
	}
	// A packet that meets a transaction can see the old rules and the new map, and so find no backend.
	rule("%s %v", translate, r.backends[0])
}

// outermost drops the prefixes that lie within another, which some versions of nft refuse.
func outermost(prefixes []netip.Prefix) (kept []netip.Prefix) {
	for _, prefix := range slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare) {
		if len(kept) == 0 || !kept[len(kept)-1].Overlaps(prefix) {
			kept = append(kept, prefix)
		}
	}
	return kept
}
