// Package launch passes a command its ports, in arguments and variables, for portd run and
// portd agent. It runs on a user's machine.
package launch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

// Held returns the ports that hold a host port, which are those whose policy is not None.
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

// Blank is a {NAME} that a command may have, with the text that takes its place.
type Blank struct{ Name, Value string }

// In reports whether [Expand] would put the blank's value in a command.
func (b Blank) In(command []string, ports []api.Port) bool {
	return !slices.Equal(Expand(command, ports, b), Expand(command, ports))
}

// Expand replaces each {NAME} in a command with the number of that port of a
// lease, or the first of its block. Other braces stay as they are, and so does a shell's ${NAME}.
// It replaces the names of blanks too, unless a port has the same one.
func Expand(command []string, ports []api.Port, blanks ...Blank) []string {
	var all []Blank
	for _, port := range named(ports) {
		all = append(all, Blank{port.Name, strconv.Itoa(port.HostPort)})
	}
	var pairs []string
	for _, blank := range append(all, blanks...) {
		placeholder := "{" + blank.Name + "}"
		pairs = append(pairs, "$"+placeholder, "$"+placeholder, placeholder, blank.Value)
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(command))
	for i, arg := range command {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}

// wordInBraces also takes the character before it that makes it another program's: ${NAME}, %{NAME} or {{NAME}}.
var wordInBraces = regexp.MustCompile(`[$%{]?\{\pL[\pL\pN_.-]*\}`)

// CheckPlaceholders names each {NAME} in a command that [Expand] would leave.
// That is worth only a warning, as the braces may be the command's own.
func CheckPlaceholders(command []string, ports []api.Port) error {
	var unknown, known []string
	for _, word := range wordInBraces.FindAllString(strings.Join(Expand(command, ports), " "), -1) {
		if strings.LastIndex(word, "{") == 0 && !slices.Contains(unknown, word) {
			unknown = append(unknown, word)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	for _, port := range named(ports) {
		known = append(known, "{"+port.Name+"}")
	}
	return fmt.Errorf("%s names no port, and is passed as it is; the named ports are: %s",
		strings.Join(unknown, " or "), cmp.Or(strings.Join(known, " "), "none"))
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
