package apijson

import (
	"strconv"

	"github.com/portd/portd/api"
)

// AppendServer appends a server, which is the answer to a claim.
func AppendServer(dst []byte, s api.Server) []byte {
	dst = AppendQuoted(append(dst, `{"name":`...), s.Name)
	dst = AppendQuoted(Field(dst, "set"), s.Set)
	dst = AppendQuoted(Field(dst, "state"), string(s.State))
	dst = OptionalText(dst, "node", s.Node)
	dst = OptionalText(dst, "address", s.Address)
	dst = appendPorts(Field(dst, "ports"), s.Ports)
	dst = optionalNumber(dst, "revision", s.Revision)
	dst = OptionalText(dst, "build", s.Build)

	dst = optionalMap(dst, "annotations", s.Annotations, AppendQuoted)
	dst = optionalMap(dst, "labels", s.Labels, AppendQuoted)
	if s.Players != nil {
		dst = appendCounter(Field(dst, "players"), *s.Players)
	}
	dst = optionalMap(dst, "counters", s.Counters, appendCounter)
	dst = optionalMap(dst, "lists", s.Lists, appendList)

	if s.Claim != nil {
		dst = OptionalText(append(Field(dst, "claim"), '{'), "id", s.Claim.ID)
		dst = append(appendTime(Field(dst, "at"), s.Claim.At), '}')
	}
	dst = OptionalText(dst, "reason", string(s.Reason))
	dst = OptionalText(dst, "message", s.Message)
	if s.ExitCode != nil {
		dst = strconv.AppendInt(Field(dst, "exitCode"), int64(*s.ExitCode), 10)
	}
	dst = OptionalText(dst, "output", s.Output)
	dst = OptionalTime(dst, "removedAt", s.RemovedAt)
	if s.Sequence != 0 {
		dst = strconv.AppendUint(Field(dst, "sequence"), s.Sequence, 10)
	}
	dst = appendTime(Field(dst, "createdAt"), s.CreatedAt)
	return append(AppendQuoted(Field(dst, "version"), s.Version), '}')
}

func appendCounter(dst []byte, c api.Counter) []byte {
	dst = strconv.AppendInt(append(dst, `{"count":`...), c.Count, 10)
	return append(strconv.AppendInt(Field(dst, "capacity"), c.Capacity, 10), '}')
}

func appendList(dst []byte, list api.ValueList) []byte {
	dst = strconv.AppendInt(append(dst, `{"capacity":`...), list.Capacity, 10)
	return append(appendTexts(Field(dst, "values"), list.Values), '}')
}
