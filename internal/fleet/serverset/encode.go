package serverset

import (
	"strconv"

	"github.com/portd/portd/internal/apijson"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
)

// putServer returns the write that stores a server. All claims of a shard wait in line for this,
// so the usual server is encoded without reflection. A test checks that both ways give the same record.
func (c *controller) putServer(name string, s *server) raftfsm.Write {
	if !s.isUsual() {
		return serverKind.Put(object.Stored[*server]{Name: name, Value: s})
	}
	c.scratch = s.appendUsual(c.scratch[:0])
	return serverKind.PutEncoded(name, string(c.scratch))
}

// isUsual reports whether the server has only fields that [server.appendUsual] writes.
func (s *server) isUsual() bool {
	return s.Lease != scheduler.LeaseRef{} && len(s.Awaits) == 0 && !s.Stranded && !s.Overdue && s.Unlimited == "" &&
		!s.Surplus && s.Overflow == nil && s.ServedUntil == 0 && !s.Delayed && s.Lost == nil
}

func (s *server) appendUsual(dst []byte) []byte {
	dst = apijson.AppendServer(dst, s.Server)
	dst = apijson.Field(dst[:len(dst)-1], "lease")
	dst = apijson.AppendQuoted(append(dst, `{"node":`...), s.Lease.Node)
	dst = apijson.AppendQuoted(apijson.Field(dst, "id"), s.Lease.ID)
	dst = append(strconv.AppendUint(apijson.Field(dst, "serial"), s.Lease.Serial, 10), '}')

	dst = apijson.OptionalText(dst, "allocatedAt", s.AllocatedAt)
	dst = apijson.OptionalTime(dst, "allocatedSince", s.AllocatedSince)
	dst = apijson.OptionalDuration(dst, "maxDuration", s.MaxDuration)
	dst = apijson.OptionalText(dst, "firstId", s.FirstID)
	dst = apijson.OptionalTime(dst, "placedAt", s.PlacedAt)
	dst = apijson.OptionalTime(dst, "startedAt", s.StartedAt)
	dst = apijson.OptionalText(dst, "claimTeam", s.ClaimTeam)
	dst = apijson.OptionalTrue(dst, "used", s.Used)
	return append(apijson.OptionalText(dst, "restore", s.Restore), '}')
}
