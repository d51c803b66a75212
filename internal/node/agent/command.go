package agent

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
)

var (
	// neverPassed are the variables that choose what runs, or are the agent's own.
	neverPassed = []string{"PATH", "LD_*", "PORT", "PORT_*", "PORTD_*"}
	// passedByNameOnly make a shell or a loader run what they hold, so no wildcard lets them through.
	passedByNameOnly = []string{"BASH_ENV", "BASHOPTS", "SHELLOPTS", "PS4", "GCONV_PATH", "DYLD_*"}
)

// fillCommand returns a command with the ports of a lease, and the build and image of a template.
// Each argument stays one argument, and what was filled in is not searched for further blanks.
func fillCommand(command []string, ports []api.Port, template api.Template, more ...launch.Blank) ([]string, error) {
	// The cluster has checked these, but what runs on this machine must not rest on that.
	checked := api.Set{Name: "set", Template: &api.Template{Build: template.Build, Image: template.Image}}
	if err := checked.Normalize(); err != nil {
		return nil, err
	}
	blanks := []launch.Blank{{Name: "build", Value: template.Build}, {Name: "image", Value: template.Image}}
	for _, blank := range blanks {
		if blank.Value == "" && blank.In(command, ports) {
			return nil, fmt.Errorf("the agent's command has {%s}, but the template has no %[1]s", blank.Name)
		}
	}
	return launch.Expand(command, ports, append(blanks, more...)...), nil
}

// passedEnv returns, as NAME=VALUE, the variables of a template that the globs allow.
func passedEnv(env map[string]string, globs []string) (pairs []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		allowed := slices.Contains(globs, name) || matchesAny(globs, name) && !matchesAny(passedByNameOnly, name)
		if !allowed || matchesAny(neverPassed, name) || strings.Contains(name, "=") {
			continue
		}
		if env[name] == api.Hidden {
			return nil, fmt.Errorf("the agent's token may not read the template's env.%s", name)
		}
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs, nil
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matches, _ := path.Match(glob, name) // a malformed glob matches nothing
		return matches
	})
}

// environment returns the variables of a server's process. Of two with one name, the later holds.
func (s *server) environment(r record) []string {
	return slices.Concat(os.Environ(), r.Env, launch.Environment(r.Lease.Ports), r.SDK.Environment(), []string{
		"PORTD_SET=" + s.Set,
		"PORTD_SERVER=" + s.name,
		"PORTD_SERVER_FILE=" + s.state.serverFile(s.name),
		"PORTD_ADDR=" + strings.Join(s.Addrs, ","),
	})
}
