package raftfsm

import "github.com/portd/portd/raftfsm/internal/wire"

// Actor is the token on whose behalf a command is applied. The zero value is portd itself, or a token with neither a name nor a team.
type Actor struct {
	Name string `json:"name,omitzero"`
	Team string `json:"team,omitzero"`
}

// As returns a command that is applied on behalf of an actor. Unless the actor is zero,
// it is not among the commands of [Rules1]. The command must not have an actor already.
func As(actor Actor, command Command) Command {
	if actor == (Actor{}) {
		return command
	}
	return &acting{actor, command}
}

type acting struct {
	actor   Actor
	command Command
}

func (*acting) kind() commandKind { return kindActing }

func (c *acting) appendBody(dst []byte) []byte {
	dst = wire.AppendString(wire.AppendString(dst, c.actor.Name), c.actor.Team)
	return c.command.appendBody(append(dst, byte(c.command.kind())))
}

// readActor reads what an [acting] command has before the body of the command that it wraps.
func readActor(body *wire.Reader) (Actor, commandKind) {
	return Actor{Name: body.Text(), Team: body.Text()}, commandKind(body.Byte())
}

// wrappedKind returns the kind of a command, or of the one that it wraps.
func wrappedKind(c Command) commandKind {
	switch c := c.(type) {
	case *acting:
		return c.command.kind()
	case encoded:
		if c.of == kindActing {
			body := wire.NewReader(c.body)
			_, kind := readActor(&body)
			return kind
		}
	}
	return c.kind()
}

// applyCommand applies one command, with f.actor and f.elsewhere set from those that wrap it.
func (f *FSM) applyCommand(kind commandKind, body *wire.Reader) Result {
	if apply := appliers[kind]; apply != nil {
		return apply(f, body)
	}
	defer func() { f.actor, f.elsewhere = Actor{}, 0 }()
	if kind == kindActing {
		f.actor, kind = readActor(body)
	}
	if kind == kindBeside {
		f.elsewhere, kind = body.Int(maxElsewhere), commandKind(body.Byte())
	}
	if kind.check() != nil || appliers[kind] == nil {
		return refuseMalformed()
	}
	return appliers[kind](f, body)
}
