package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
)

const portSyntax = "[NAME][:HOSTPORT][/PROTOCOL][,field=value...]"

// portsFlag collects entries in portSyntax, where a bare number is a host port, and
// a port that is named for a protocol has that protocol unless it says otherwise.
type portsFlag []api.Port

// numeric matches what was meant as a port, and would make a misleading name.
var numeric = regexp.MustCompile(`^[0-9-]+$`)

func (f *portsFlag) Set(value string) error {
	fields := strings.Split(value, ",")
	if !strings.Contains(fields[0], "=") {
		head, err := spellOut(strings.TrimSpace(fields[0]))
		if err != nil {
			return err
		}
		fields = append(head, fields[1:]...)
	}
	var port api.Port
	given := map[string]bool{}
	for _, field := range fields {
		key, text, _ := strings.Cut(field, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		if text == "" {
			return fmt.Errorf("%q lacks a value; write %s", field, portSyntax)
		}
		if given[strings.ToLower(key)] {
			return fmt.Errorf("%s is given twice", key)
		}
		given[strings.ToLower(key)] = true
		if err := setPortField(&port, key, text); err != nil {
			return err
		}
	}
	if port.Protocol == "" && isProtocol(port.Name) {
		port.Protocol = api.Protocol(port.Name)
	}
	*f = append(*f, port)
	return nil
}

func isProtocol(text string) bool {
	return slices.Contains([]api.Protocol{api.TCP, api.UDP, api.SCTP, api.TCPUDP}, api.Protocol(strings.ToUpper(text)))
}

// spellOut returns [NAME][:HOSTPORT][/PROTOCOL] as fields.
func spellOut(head string) (fields []string, _ error) {
	head, protocol, hasProtocol := strings.Cut(head, "/")
	name, number, hasNumber := strings.Cut(head, ":")
	if numeric.MatchString(name) {
		if hasNumber {
			return nil, errors.New("for a host port and a container port, write HOSTPORT,containerPort=PORT")
		}
		name, number, hasNumber = "", name, true
	}
	if name != "" {
		fields = append(fields, "name="+name)
	}
	if hasNumber {
		fields = append(fields, "hostPort="+number)
	}
	if hasProtocol {
		fields = append(fields, "protocol="+protocol)
	}
	return fields, nil
}

func setPortField(port *api.Port, key, text string) (err error) {
	number := func(least int) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > api.MaxPort {
			return 0, fmt.Errorf("%s must be a number from 1 to %d", key, api.MaxPort)
		}
		return n, nil
	}
	switch strings.ToLower(key) {
	case "name":
		port.Name = text
	case "portpolicy":
		port.PortPolicy = api.PortPolicy(text)
	case "protocol":
		port.Protocol = api.Protocol(text)
	case "range":
		port.Range = text
	case "hostip":
		port.HostIP = text
	case "hostport":
		port.HostPort, err = number(0)
	case "containerport":
		port.ContainerPort, err = number(0)
	case "count":
		port.Count, err = number(1)
	case "align":
		port.Align, err = number(1)
	default:
		err = fmt.Errorf("a port has no field %q; it has name, portPolicy, protocol, range, hostIP, hostPort, containerPort, count and align", key)
	}
	return err
}

func (*portsFlag) String() string { return "" }
func (*portsFlag) Type() string   { return "port" }
