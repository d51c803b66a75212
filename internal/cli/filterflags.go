package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

// portNumberFlag is a port number, or 0 if it was not given.
type portNumberFlag uint16

func (p *portNumberFlag) Set(text string) error {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return errors.New("must be from 1 to 65535")
	}
	*p = portNumberFlag(number)
	return nil
}

func (p *portNumberFlag) String() string { return strconv.Itoa(int(*p)) }
func (*portNumberFlag) Type() string     { return "number" }

// refuseEmpty refuses a filter without a value, which comes from an unset variable and would match everything.
func refuseEmpty(command *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if flag := command.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

// normalizeNameFlag checks a name if its flag was given. An empty one comes from an unset variable, and is refused.
func normalizeNameFlag(command *cobra.Command, flag string, name *string) (err error) {
	if command.Flags().Changed(flag) {
		*name, err = api.NormalizeName("--"+flag, *name)
	}
	return err
}

func addLabelFilter(command *cobra.Command, selector *api.Labels) {
	command.Flags().VarP((*labelsFlag)(selector), "label", "l", "only those with this label; repeatable")
}
