package leasejson

import (
	"strconv"

	"github.com/portd/portd/api"
)

// AppendServer appends the answer to a claim.
func AppendServer(dst []byte, s api.Server) []byte {
	dst = appendQuoted(append(dst, `{"name":`...), s.Name)
	dst = appendQuoted(field(dst, "set"), s.Set)
	dst = appendQuoted(field(dst, "state"), string(s.State))
	dst = optionalText(dst, "node", s.Node)
	dst = optionalText(dst, "address", s.Address)
	dst = appendPorts(field(dst, "ports"), s.Ports)
	dst = optionalNumber(dst, "revision", s.Revision)
	dst = optionalText(dst, "build", s.Build)

	dst = optionalMap(dst, "annotations", s.Annotations, appendQuoted)
	dst = optionalMap(dst, "labels", s.Labels, appendQuoted)
	if s.Players != nil {
		dst = appendCounter(field(dst, "players"), *s.Players)
	}
	dst = optionalMap(dst, "counters", s.Counters, appendCounter)
	dst = optionalMap(dst, "lists", s.Lists, appendList)

	if s.Claim != nil {
		dst = optionalText(append(field(dst, "claim"), '{'), "id", s.Claim.ID)
		dst = append(appendTime(field(dst, "at"), s.Claim.At), '}')
	}
	dst = optionalText(dst, "reason", string(s.Reason))
	dst = optionalText(dst, "message", s.Message)
	if s.ExitCode != nil {
		dst = strconv.AppendInt(field(dst, "exitCode"), int64(*s.ExitCode), 10)
	}
	dst = optionalText(dst, "output", s.Output)
	if !s.RemovedAt.IsZero() {
		dst = appendTime(field(dst, "removedAt"), s.RemovedAt)
	}
	if s.Sequence != 0 {
		dst = strconv.AppendUint(field(dst, "sequence"), s.Sequence, 10)
	}
	dst = appendTime(field(dst, "createdAt"), s.CreatedAt)
	return append(appendQuoted(field(dst, "version"), s.Version), '}')
}

func appendCounter(dst []byte, c api.Counter) []byte {
	dst = strconv.AppendInt(append(dst, `{"count":`...), c.Count, 10)
	return append(strconv.AppendInt(field(dst, "capacity"), c.Capacity, 10), '}')
}

func appendList(dst []byte, list api.ValueList) []byte {
	dst = strconv.AppendInt(append(dst, `{"capacity":`...), list.Capacity, 10)
	return append(appendTexts(field(dst, "values"), list.Values), '}')
}
