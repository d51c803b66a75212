package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func addYesFlag(command *cobra.Command) {
	command.Flags().BoolP("yes", "y", false, "do not ask first at a terminal")
}

// asksFirst reports whether somebody can see a question and answer it, and has not given --yes.
func (o output) asksFirst() bool {
	yes, _ := o.command.Flags().GetBool("yes") // addYesFlag has added it
	return !yes && isTerminal(os.Stdin) && isTerminal(os.Stderr)
}

// confirm asks a question, and fails unless the answer is yes.
func (o output) confirm(question string) error {
	o.command.PrintErr(printable(question), " [y/N] ")
	answer, err := bufio.NewReader(o.command.InOrStdin()).ReadString('\n')
	if err != nil {
		o.command.PrintErrln()
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// firstFew lists names within a sentence: "a, b, c, d, e and 7 more".
func firstFew(names []string) string {
	const few = 5
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
