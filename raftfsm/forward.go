package raftfsm

import (
	"fmt"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// ParseCommands reads what [AppendCommand] built, so that a leader can propose
// commands that another process encoded. It refuses any that [CheckEntry] would.
func ParseCommands(data []byte) ([]Command, error) {
	var commands []Command
	r := wire.NewReader(string(data))
	for r.More() {
		command := encoded{commandKind(r.Byte()), r.Text()}
		if err := command.of.check(); err != nil {
			return nil, err
		}
		commands = append(commands, command)
	}
	return commands, r.Close()
}

// Encode returns a command that does the same, and costs only a copy each time that it is proposed.
func Encode(command Command) Command { return encoded{command.kind(), string(command.appendBody(nil))} }

// encoded is a command that stays as it arrived.
type encoded struct {
	of   commandKind
	body string
}

func (e encoded) kind() commandKind            { return e.of }
func (e encoded) appendBody(dst []byte) []byte { return append(dst, e.body...) }

// AppendResults appends the encoding of results to dst.
func AppendResults(dst []byte, results []Result) []byte {
	for i := range results {
		r := &results[i]
		dst = wire.AppendBool(dst, r.Changed)
		dst = wire.AppendUint(dst, r.Version)
		dst = wire.AppendString(dst, r.lease)
		dst = wire.AppendString(dst, r.detail)
		dst = wire.AppendBool(dst, r.refusal != nil)
		if r.refusal != nil {
			dst = appendError(dst, r.refusal())
		}
	}
	return dst
}

// ParseResults reads what [AppendResults] built.
func ParseResults(data []byte) ([]Result, error) {
	var results []Result
	r := wire.NewReader(string(data))
	for r.More() {
		result := Result{Changed: r.Bool(), Version: r.Uint(), lease: packed.Lease(r.Text()), detail: r.Text()}
		if r.Bool() {
			result.refusal = refusalOf(readError(&r))
		}
		if result.lease != "" && result.lease.Check() != nil {
			r.Fail()
		}
		results = append(results, result)
	}
	if err := r.Close(); err != nil {
		return nil, fmt.Errorf("read results: %w", err)
	}
	return results, nil
}

func appendError(dst []byte, err *api.Error) []byte {
	for _, text := range []string{string(err.Code), err.Message, err.Field, err.Holder, string(err.Reason)} {
		dst = wire.AppendString(dst, text)
	}
	return dst
}

func readError(r *wire.Reader) *api.Error {
	return &api.Error{Code: api.Code(r.Text()), Message: r.Text(), Field: r.Text(), Holder: r.Text(), Reason: api.Reason(r.Text())}
}
