package cli

import (
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
)

// printEnvironment prints a lease as lines of NAME=VALUE, for a shell's eval or an env file.
func printEnvironment(w io.Writer, lease api.Lease) error {
	lines := append(launch.Environment(lease.Ports),
		"LEASE_NODE="+lease.Node, "LEASE_ID="+quoteValue(lease.ID), "LEASE_SERIAL="+strconv.FormatUint(lease.Serial, 10))
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

var (
	plainValue     = regexp.MustCompile(`^[\w@%+:,./-]+$`)
	inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
)

// quoteValue quotes in a way that both a shell and Compose understand. It
// leaves alone what it can, since docker run --env-file knows no quotes.
func quoteValue(value string) string {
	switch {
	case plainValue.MatchString(value):
		return value
	case !strings.ContainsAny(value, `'\`):
		return "'" + value + "'"
	default:
		return `"` + inDoubleQuotes.Replace(value) + `"`
	}
}
