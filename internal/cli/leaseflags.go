package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

const portHelp = `A port is ` + portSyntax + `. A bare number is
a host port, and a bare udp is a UDP port of that name. The fields are range,
count, align, hostIP, containerPort and portPolicy. Without --port, the lease
has one dynamic TCP port.`

func addNodeFlag(command *cobra.Command, node *string) {
	command.Flags().StringVar(node, "node", "", "`name` of the node (default: the host name)")
	completeFlag(command, "node", nodeKind.complete)
}

// defaultNode sets the node to the host name if --node was not given. An empty --node is left
// to be refused: it probably comes from an unset variable, and the host name would be the wrong
// machine.
func defaultNode(command *cobra.Command, node *string) (err error) {
	if command.Flags().Changed("node") {
		return nil
	}
	if *node, err = os.Hostname(); err == nil {
		*node, err = api.NormalizeName("the host name", *node)
	}
	if err != nil {
		return fmt.Errorf("--node is required: %w", err)
	}
	return nil
}

// addRequestFlags adds the flags that describe a new lease. request holds their defaults.
func addRequestFlags(command *cobra.Command, request *api.AllocateRequest) {
	addNodeFlag(command, &request.Node)
	flags := command.Flags()
	flags.StringVar(&request.ID, "id", "", "`id` of the lease (default: a new one)")
	flags.VarP((*portsFlag)(&request.Ports), "port", "p", "a port, such as game/udp or web:8080; repeatable")
	flags.VarP((*labelsFlag)(&request.Labels), "label", "l", "a label of the lease; repeatable")
	flags.DurationVar((*time.Duration)(&request.TTL), "ttl", time.Duration(request.TTL), "how long the lease lasts after its last renewal")
	addWaitFlag(command, (*time.Duration)(&request.Wait), "how long to wait for ports that are not free, up to 5m")
}

// finishRequest fills in and checks what those flags gave. Without --id, the id stays empty.
func finishRequest(command *cobra.Command, request *api.AllocateRequest) error {
	if command.Flags().Changed("ttl") && request.TTL == 0 { // a zero TTL would mean none
		return fmt.Errorf("--ttl must be %v or more", api.MinTTL)
	}
	if err := defaultNode(command, &request.Node); err != nil {
		return err
	}
	if request.Ports == nil {
		request.Ports = []api.Port{{}}
	}
	if !command.Flags().Changed("id") {
		request.ID = "unchosen"
		defer func() { request.ID = "" }()
	}
	return request.Normalize()
}

// labelsFlag collects KEY=VALUE. A value may hold commas, so each flag is one label.
type labelsFlag api.Labels

func (f *labelsFlag) Set(pair string) error {
	key, value, err := cutPair(pair)
	if err != nil {
		return err
	}
	if _, repeated := (*f)[key]; repeated {
		return fmt.Errorf("the key %q is given twice", key)
	}
	if *f == nil {
		*f = labelsFlag{}
	}
	(*f)[key] = value
	return nil
}

func (*labelsFlag) String() string { return "" }
func (*labelsFlag) Type() string   { return "KEY=VALUE" }

func cutPair(pair string) (key, value string, _ error) {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return "", "", errors.New("write KEY=VALUE")
	}
	return key, value, nil
}
