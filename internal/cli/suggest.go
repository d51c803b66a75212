package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// habits has, for each command, what users of other tools type for it.
var habits = map[string][]string{
	"get cluster":     {"status", "members", "cluster status", "cluster info", "cluster health", "cluster members", "cluster list", "cluster show", "get members", "get member", "get shards", "get status"},
	"get":             {"list", "ls", "show", "describe", "export"},
	"get leases":      {"get ports", "get port"},
	"get sets":        {"get fleets", "get fleet", "get gameserversets"},
	"get servers":     {"get gameservers", "get gameserver", "get gs", "get pods"},
	"get autoscalers": {"get fleetautoscalers", "get fleetautoscaler"},
	"get services":    {"get svc"},
	"events":          {"watch", "audit"},
	"free":            {"release", "delete lease", "delete leases"},
	"apply":           {"create", "import"},
	"cluster remove":  {"delete member", "delete members", "cluster delete", "cluster leave"},
	"serve":           {"start", "server", "join", "cluster join", "cluster add"},
	"snapshot save":   {"backup", "snapshot create"},
	"rollout undo":    {"rollback", "rollout rollback"},
}

// explainUnknownCommands makes each command that holds others name a word that is none of them.
// Cobra would blame the first flag after that word, or print help and succeed.
func explainUnknownCommands(parent *cobra.Command) {
	if !parent.HasSubCommands() {
		return
	}
	parent.FParseErrWhitelist.UnknownFlags = true
	parent.SuggestionsMinimumDistance = 2
	parent.Args = cobra.ArbitraryArgs
	parent.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > 0:
			return unknownCommand(parent, args[0])
		case len(os.Args) == 1:
			return parent.Help()
		}
		for _, arg := range os.Args[1:] {
			flag, _, _ := strings.Cut(arg, "=")
			if name, isFlag := strings.CutPrefix(flag, "--"); isFlag && name != "" && !knowsFlag(parent, name) {
				return fmt.Errorf("unknown flag: %.64s", flag)
			}
		}
		return fmt.Errorf("%s needs one of: %s", parent.Name(), subcommandNames(parent))
	}
	for _, command := range parent.Commands() {
		explainUnknownCommands(command)
	}
}

// knowsFlag reports whether a command, or any below it, has a flag.
func knowsFlag(command *cobra.Command, name string) bool {
	return command.Flag(name) != nil || slices.ContainsFunc(command.Commands(), func(below *cobra.Command) bool { return knowsFlag(below, name) })
}

// explainUnknownTopics makes portd help name a word that is no command. Cobra would print the help of the nearest command.
func explainUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it has just been added
	help.Args = func(_ *cobra.Command, args []string) error {
		topic, rest, err := root.Find(args)
		if err == nil && len(rest) > 0 && topic.HasSubCommands() {
			return unknownCommand(topic, rest[0])
		}
		return err
	}
}

// noArguments is [cobra.NoArgs], which would call an argument an unknown command.
func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, and %.64q is none", command.CommandPath(), args[0])
	}
	return nil
}

func unknownCommand(parent *cobra.Command, word string) error {
	noun := "command"
	if slices.Contains([]string{"get", "delete", "change"}, parent.Name()) {
		noun = "kind"
	}
	problem := fmt.Sprintf("unknown %s %.64q for %q", noun, word, parent.CommandPath())
	if meant := suggestions(parent, strings.ToLower(word)); len(meant) > 0 {
		return fmt.Errorf("%s; did you mean: %s", problem, strings.Join(meant, ", or "))
	}
	return fmt.Errorf("%s; there are: %s", problem, subcommandNames(parent))
}

// suggestions returns whole commands: one that the word stands for, else those of that name
// in another place, else those that are spelt nearly alike.
func suggestions(parent *cobra.Command, word string) (meant []string) {
	root := parent.Root()
	typed := strings.TrimPrefix(parent.CommandPath()+" "+word, root.Name()+" ")
	for command, words := range habits {
		if slices.Contains(words, typed) {
			return []string{root.Name() + " " + command}
		}
	}
	if meant = commandsNamed(root, word); len(meant) > 0 || word == "" {
		return meant
	}
	for _, name := range parent.SuggestionsFor(word) {
		meant = append(meant, parent.CommandPath()+" "+name)
	}
	return meant
}

func commandsNamed(parent *cobra.Command, name string) (paths []string) {
	for _, command := range parent.Commands() {
		// A guess must not lead to a delete.
		if !command.IsAvailableCommand() || command.Name() == "delete" && name != "delete" {
			continue
		}
		if command.Name() == name || command.HasAlias(name) {
			paths = append(paths, command.CommandPath())
		}
		paths = append(paths, commandsNamed(command, name)...)
	}
	return paths
}

func subcommandNames(parent *cobra.Command) string {
	var names []string
	for _, command := range parent.Commands() {
		if command.IsAvailableCommand() {
			names = append(names, command.Name())
		}
	}
	return strings.Join(names, ", ")
}
