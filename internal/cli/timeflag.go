package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
)

const timeHelp = `A time has its zone, as in 2027-01-04T14:02Z or 2027-01-04T15:02:30+01:00. A duration
such as 90m stands for that long ago.`

// timeFlag is a time, or how long ago it was.
type timeFlag time.Time

func addTimeFlag(command *cobra.Command, name string, at *time.Time, usage string) {
	command.Flags().Var((*timeFlag)(at), name, usage)
}

func (f *timeFlag) Set(text string) error {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(text); err == nil {
		*f = timeFlag(time.Now().Add(-ago.Abs()))
		return nil
	}
	// date --rfc-3339 writes a space before the time of day.
	at, err := api.ParseTime(strings.Replace(text, " ", "T", 1))
	if err != nil {
		return fmt.Errorf("write a time with its zone, such as %s, or how long ago it was, such as 24h", time.Now().Format("2006-01-02T15:04Z07:00"))
	}
	*f = timeFlag(at)
	return nil
}

func (*timeFlag) String() string { return "" }
func (*timeFlag) Type() string   { return "time" }

// timeCell writes a time as the flags take it back.
func timeCell(at time.Time) string {
	return onlyIf(!at.IsZero(), at.UTC().Format(time.RFC3339))
}
