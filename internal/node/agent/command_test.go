package agent

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var gamePort = []api.Port{{Name: "game", Protocol: api.UDP, HostPort: 7000}}

func TestBlanksAreFilled(t *testing.T) {
	template := api.Template{Build: "1.4", Image: "example/arena:1@sha256:ab"}
	command := []string{"/opt/{build}/server", "-at={image},{game}", "${build}", "{builds}"}
	got := portdtest.Must(fillCommand(command, gamePort, template))(t)
	portdtest.Equal(t, "the command", got, []string{"/opt/1.4/server", "-at=example/arena:1@sha256:ab,7000", "${build}", "{builds}"})

	ports := []api.Port{{Name: "build", HostPort: 7001}, {Name: "image", HostPort: 7002}}
	got = portdtest.Must(fillCommand([]string{"{build}", "{image}"}, ports, api.Template{Build: "1.4"}))(t)
	portdtest.Equal(t, "the command with ports of those names", got, []string{"7001", "7002"})
}

func TestUnfilledBlankIsNamed(t *testing.T) {
	_, err := fillCommand([]string{"run", "{build}", "--image={image}"}, gamePort, api.Template{Build: "1"})
	portdtest.Fails(t, err, nil, "{image}")
	portdtest.Must(fillCommand([]string{"sh", "-c", "echo ${build}"}, gamePort, api.Template{}))(t)
}

func TestBuildOrImageThatIsMoreThanANameIsRefused(t *testing.T) {
	for _, text := range []string{"..", "../x", "a/../../x", "/bin/sh", "-x", "a b", "a;b", "$(a)", "`a`", "a\n", "{game}", "a'", "a\x00"} {
		for _, template := range []api.Template{{Build: text}, {Image: text}} {
			_, err := fillCommand([]string{"/opt/{build}{image}/server"}, gamePort, template)
			portdtest.Fails(t, err, api.ErrInvalid)
		}
	}
}

func TestOnlyAllowedVariablesArePassed(t *testing.T) {
	env := map[string]string{"GAME_MODE": "$(a) {game}", "MAP": "", "PORTAL": "1", "BASH_ENV": "2"}
	never := []string{"PATH", "LD_PRELOAD", "PORT", "PORT_GAME", "PORTD_ADDR", "PATH=x"}
	for _, name := range never {
		env[name] = "never"
	}
	for _, c := range []struct{ globs, want []string }{
		{nil, nil},
		{never, nil},
		{[]string{"GAME_*", "MA?"}, []string{"GAME_MODE=$(a) {game}", "MAP="}},
		{[]string{"*"}, []string{"GAME_MODE=$(a) {game}", "MAP=", "PORTAL=1"}},
		{[]string{"BASH_ENV"}, []string{"BASH_ENV=2"}},
	} {
		portdtest.Equal(t, "the variables", portdtest.Must(passedEnv(env, c.globs))(t), c.want)
	}
	_, err := passedEnv(map[string]string{"KEY": api.Hidden}, []string{"*"})
	portdtest.Fails(t, err, nil, "env.KEY")
}
