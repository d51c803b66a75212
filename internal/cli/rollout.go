package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cli/manifest"
)

func rolloutCommand() *cobra.Command {
	command := group("rollout", "Replace a set's servers with those of a new build, and follow or undo that",
		rolloutStartCommand(), rolloutStatusCommand(), rolloutHistoryCommand(), rolloutUndoCommand(), rolloutRestartCommand())
	command.Example = `  portd rollout start arena --build 1.4.2
  portd rollout status arena --wait 10m
  portd rollout undo arena`
	return command
}

const strategyHelp = `Allocated and Reserved servers run on until they end. A set that has no strategy
is given the default one, a rolling update.`

// templatePatch is the part of a template that a rollout command changes.
type templatePatch struct {
	Build       string            `json:"build,omitzero"`
	Image       string            `json:"image,omitzero"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func rolloutStartCommand() *cobra.Command {
	var given templatePatch
	command := revisingCommand(&cobra.Command{
		Use:   "start SET --build BUILD | --image IMAGE",
		Short: "Roll out another build or image",
		Long: `Roll out another build or image, which fill {build} and {image} in the agents' command.
If the set's build is the tag of its image, as in a Fleet, --image changes both.

` + strategyHelp,
		Example: `  portd rollout start arena --build 1.4.2 --wait 10m
  portd rollout start arena --image registry.example/arena:1.4.2`,
		PreRunE: func(command *cobra.Command, args []string) error {
			if flags := command.Flags(); flags.Changed("build") && given.Build == "" || flags.Changed("image") && given.Image == "" {
				return errors.New("--build and --image must not be empty")
			}
			return (&api.Set{Name: args[0], Template: &api.Template{Build: given.Build, Image: given.Image}}).Normalize()
		},
	}, func(ctx context.Context, s session, set api.Set) (api.Set, error) {
		patch, present := given, set.Template
		if patch.Build == "" && present.Build != "" && present.Build == manifest.BuildOf(present.Image) {
			patch.Build = manifest.BuildOf(patch.Image)
		}
		// A set that has this build already needs no strategy.
		if (patch.Build == "" || patch.Build == present.Build) && (patch.Image == "" || patch.Image == present.Image) {
			return set, nil
		}
		return patchTemplate(ctx, s, set.Name, patch)
	})
	command.Flags().StringVar(&given.Build, "build", "", "the new `build`")
	command.Flags().StringVar(&given.Image, "image", "", "the new `image`")
	command.MarkFlagsOneRequired("build", "image")
	return command
}

func rolloutRestartCommand() *cobra.Command {
	return revisingCommand(&cobra.Command{
		Use:     "restart SET",
		Short:   "Replace a set's servers with new ones of the same build",
		Long:    "Replace a set's servers with new ones of the same build, by setting the template's\nannotation " + api.RestartedAtAnnotation + ".\n\n" + strategyHelp,
		Example: "  portd rollout restart arena --wait 10m",
	}, func(ctx context.Context, s session, set api.Set) (api.Set, error) {
		// With fractions, two restarts in one second are two templates.
		now := time.Now().UTC().Format(time.RFC3339Nano)
		return patchTemplate(ctx, s, set.Name, templatePatch{Annotations: map[string]string{api.RestartedAtAnnotation: now}})
	})
}

// patchTemplate sends only what changes, so that it neither undoes another writer's change nor
// writes back a hidden value of env. The empty strategy leaves a present one as it is.
func patchTemplate(ctx context.Context, s session, name string, template templatePatch) (api.Set, error) {
	patch, err := json.Marshal(struct {
		Template templatePatch `json:"template"`
		Strategy struct{}      `json:"strategy"`
	}{Template: template})
	if err != nil {
		return api.Set{}, err
	}
	return s.PatchSet(ctx, name, patch)
}

func rolloutUndoCommand() *cobra.Command {
	var to int
	command := revisingCommand(&cobra.Command{
		Use:   "undo SET",
		Short: "Return to an earlier revision",
		Long: `Return to an earlier revision. Those of its servers that are left stay.

Without --to, that is the revision which the set had before its present one, so a
second undo takes back the first.`,
		Example: `  portd rollout undo arena
  portd rollout undo arena --to 3 --wait 10m`,
		PreRunE: func(command *cobra.Command, _ []string) error { return checkCount(command, "to", &to, math.MaxInt32) },
	}, func(ctx context.Context, s session, set api.Set) (api.Set, error) {
		if to != 0 {
			return s.Rollback(ctx, set.Name, to)
		}
		if set.PreviousRevision == 0 {
			return set, api.Errorf(api.ErrConflict, "the set %s has had no other revision, so there is nothing to undo", set.Name)
		}
		// With the number in the request, a retry cannot undo the undo.
		return s.Rollback(ctx, set.Name, set.PreviousRevision)
	})
	command.Flags().IntVar(&to, "to", 0, "the `revision` to return to, from portd rollout history (default: the previous one)")
	return command
}

// revisingCommand completes a command that gives a set another revision. revise gets the set as it is.
func revisingCommand(command *cobra.Command, revise func(context.Context, session, api.Set) (api.Set, error)) *cobra.Command {
	var wait time.Duration
	command.Args, command.ValidArgsFunction = cobra.ExactArgs(1), firstArgument(setKind.complete)
	addWaitFlag(command, &wait, "how long to follow the rollout, as portd rollout status does")
	return remote(command, shortWait, func(ctx context.Context, s session, args []string) error {
		before, err := setWithRevisions(ctx, s, args[0])
		if err != nil {
			return err
		}
		set, err := revise(ctx, s, before)
		if err != nil {
			return err
		}
		if before.Strategy == nil && set.Strategy != nil {
			s.say(fmt.Sprintf("The set %s had no strategy, and now has the default one.", set.Name))
		}
		sentence := fmt.Sprintf("The set %s is rolling out %s.", set.Name, describeRevision(set))
		if set.Revision == before.Revision {
			sentence = fmt.Sprintf("The set %s already has %s.", set.Name, describeRevision(set))
		}
		if !command.Flags().Changed("wait") {
			return showLine(s.output, set, sentence)
		}
		s.say(sentence)
		return followRollout(ctx, s, set, wait)
	})
}

// setWithRevisions reads a set, and fails if the member that answers is too old to know rollouts.
func setWithRevisions(ctx context.Context, s session, name string) (api.Set, error) {
	set, err := s.Set(ctx, name)
	if err == nil && (set.Revision == 0 || set.Template == nil) {
		err = errors.New("this cluster has no rollouts yet; upgrade all its members first")
	}
	return set, err
}

func describeRevision(set api.Set) string {
	switch t := set.Template; {
	case t.Build != "":
		return fmt.Sprintf("revision %d (build %s)", set.Revision, t.Build)
	case t.Image != "":
		return fmt.Sprintf("revision %d (image %s)", set.Revision, t.Image)
	default:
		return fmt.Sprintf("revision %d", set.Revision)
	}
}
