package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

// eventPrinter prints one page of events after another.
type eventPrinter struct {
	output
	table streamTable
	// shownOutput has the servers whose last output has been printed. Each later event of theirs repeats it.
	shownOutput map[string]bool
}

func newEventPrinter(out output) *eventPrinter {
	// Later pages should not shift the columns.
	widths := map[string]int{"KIND": len(api.KindAutoscaler), "ACTION": len(api.ActionGranted)}
	return &eventPrinter{out, streamTable{out: out.command.OutOrStdout(), widths: widths}, map[string]bool{}}
}

func (p *eventPrinter) print(events []api.ChangeEvent) error {
	if p.json || len(events) == 0 {
		return printJSONLines(p.output, events...)
	}
	headings, rows := cellsOf(func(w io.Writer) {
		row(w, "TIME", "KIND", "ACTION", "NAME", "NODE", "PORTS", "BY", "DETAIL")
		for _, e := range events {
			s := summarize(e.Object)
			row(w, timeCell(e.Time), string(e.Kind), string(e.Action), s.name, s.node, s.ports, e.By, joinGiven(string(e.Reason), s.detail))
		}
	})
	for i, e := range events {
		if server, ok := e.Object.(*api.Server); ok {
			rows[i].below = p.newOutputOf(server, e.Action)
		}
	}
	return p.table.print(headings, rows)
}

func (p *eventPrinter) newOutputOf(server *api.Server, action api.Action) (lines []string) {
	if server.Output != "" && !p.shownOutput[server.Name] {
		p.shownOutput[server.Name] = true
		lines = outputLines(server.Output, "  | ")
	}
	if action == api.ActionRemoved {
		delete(p.shownOutput, server.Name)
	}
	return lines
}

// summary is what a row of events shows of an object.
type summary struct{ name, node, ports, detail string }

func summarize(object api.Object) summary {
	switch o := object.(type) {
	case *api.Lease:
		detail := joinGiven("serial "+strconv.FormatUint(o.Serial, 10), named("team", o.Team), onlyIf(len(o.Labels) > 0, labelsCell(o.Labels)))
		return summary{o.ID, o.Node, portsCell(o.Ports), detail}
	case *api.Server:
		return summary{o.Name, o.Node, portsCell(o.Ports), serverDetail(o)}
	case *api.Node:
		return summary{o.Name, o.Name, "", joinGiven(nodeStateCell(*o), o.Address)}
	case *api.Range:
		return summary{o.Name, "", o.Ports, onlyIf(o.Cooldown != 0, "cooldown "+o.Cooldown.String())}
	case *api.Placement:
		return summary{o.Name, o.Node, portsCell(o.Ports), string(o.State)}
	case *api.Set:
		return summary{name: o.Name, detail: joinGiven(onlyIf(!o.Deleting, "replicas ")+desiredCell(*o), "revision "+strconv.Itoa(o.Revision),
			named("build", cmp.Or(o.Template, &api.Template{}).Build), named("rollout", rolloutCell(*o)), conditionsCell(*o))}
	case *api.Autoscaler:
		return summary{name: o.Name, detail: cmp.Or(o.Status.LastAppliedPolicy, string(o.Policy.Type))}
	case *api.Service:
		ingress := onlyIf(o.Type == api.LoadBalancer, "ingress "+ingressCell(*o))
		return summary{o.Name, "", servicePortsCell(*o), joinGiven(string(o.Type), named("set", o.Set), ingress, onlyIf(o.Deleting, "deleting"))}
	case *api.Team:
		return summary{name: o.Name, detail: joinGiven(named("ranges", strings.Join(o.Ranges, ",")), named("names", strings.Join(o.Names, ",")),
			named("portsPerNode", quotaCell(o.PortsPerNode)), named("maxPorts", quotaCell(o.MaxPorts)))}
	case *api.Member:
		return summary{name: o.Name, detail: joinGiven(o.Address, o.Version, onlyIf(o.Leaving, "leaving"))}
	default:
		return summary{} // a kind of a later version
	}
}

// serverDetail writes, for example: Unhealthy, claim match-42, Crashed, exit code 3: the process exited.
func serverDetail(s *api.Server) string {
	facts := []string{string(s.State)}
	if s.Claim != nil {
		facts = append(facts, named("claim", s.Claim.ID))
	}
	facts = append(facts, string(s.Reason))
	if s.ExitCode != nil {
		facts = append(facts, fmt.Sprintf("exit code %d", *s.ExitCode))
	}
	return joinGiven(facts...) + onlyIf(s.Message != "", ": "+s.Message)
}

func named(name, value string) string { return onlyIf(value != "", name+" "+value) }

// joinGiven joins the parts that are not empty.
func joinGiven(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}
