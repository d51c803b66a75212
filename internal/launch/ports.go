// Package launch is what portd run and portd agent share: how a command is
// told its ports, tied to its parent, and found to have ended.
package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

// Held returns the entries that hold a number.
func Held(ports []api.Port) []api.Port {
	return slices.DeleteFunc(slices.Clone(ports), func(p api.Port) bool { return p.PortPolicy == api.None })
}

// named returns the entries of a lease that a command can ask for by name. A
// TCPUDP port goes by its own name as well as by those of its halves.
func named(ports []api.Port) []api.Port {
	ports = Held(ports)
	all := slices.Clone(ports)
	for i := 1; i < len(ports); i++ {
		if joined := api.Unresolve(ports[i-1 : i+1]); len(joined) == 1 {
			joined[0].HostPort = ports[i].HostPort
			all = append(all, joined[0])
		}
	}
	return slices.DeleteFunc(all, func(p api.Port) bool { return p.Name == "" })
}

// Expand replaces each {NAME} in a command with the number of that port of a
// lease, or the first of its block. Other braces stay as they are.
func Expand(command []string, ports []api.Port) []string {
	var pairs []string
	for _, port := range named(ports) {
		pairs = append(pairs, "{"+port.Name+"}", strconv.Itoa(port.HostPort))
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(command))
	for i, arg := range command {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}

// Environment returns PORT for the first port of a lease, and PORT_NAME for each named one.
func Environment(ports []api.Port) (pairs []string) {
	if held := Held(ports); len(held) > 0 {
		pairs = append(pairs, "PORT="+strconv.Itoa(held[0].HostPort))
	}
	for _, port := range named(ports) {
		pairs = append(pairs, variableOf(port.Name)+"="+strconv.Itoa(port.HostPort))
	}
	return pairs
}

// CheckNames refuses a normalized request in which two ports would share a variable.
func CheckNames(request []api.Port) error {
	var ports []api.Port
	for _, port := range request {
		if tcp, udp := port.Split(); port.Protocol == api.TCPUDP {
			ports = append(ports, tcp, udp)
		} else {
			ports = append(ports, port)
		}
	}
	nameOf := map[string]string{}
	for _, port := range named(ports) {
		variable := variableOf(port.Name)
		if other, taken := nameOf[variable]; taken {
			return fmt.Errorf("the ports %q and %q would both be %s; rename one", other, port.Name, variable)
		}
		nameOf[variable] = port.Name
	}
	return nil
}

func variableOf(name string) string {
	return "PORT_" + strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z':
			return r - 'a' + 'A'
		case 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
			return r
		default:
			return '_'
		}
	}, name)
}
