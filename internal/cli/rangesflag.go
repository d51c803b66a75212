package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/portd/portd/api"
)

// rangesFlag collects NAME=PORTS. One value may hold several, as a variable
// must: "a=1-5,9; b=7".
type rangesFlag []api.Range

// A port list has commas and spaces of its own, so only a name can show where
// the next range starts.
var nextRange = regexp.MustCompile(`[,;\s]+([^,;\s=]+\s*=)`)

func (f *rangesFlag) Set(value string) error {
	for item := range strings.SplitSeq(nextRange.ReplaceAllString(strings.Trim(value, "; "), ";$1"), ";") {
		name, ports, ok := strings.Cut(item, "=")
		if !ok {
			return errors.New("write NAME=PORTS, such as default=7000-8000")
		}
		r := api.Range{Name: strings.TrimSpace(name), Ports: ports}
		if err := r.Normalize(); err != nil {
			return errors.New(api.AsError(err).Message)
		}
		if slices.ContainsFunc(*f, func(earlier api.Range) bool { return earlier.Name == r.Name }) {
			return fmt.Errorf("the range %s is given twice; join its ports with commas", r.Name)
		}
		*f = append(*f, r)
	}
	return nil
}

func (*rangesFlag) String() string { return "" }
func (*rangesFlag) Type() string   { return "NAME=PORTS" }
