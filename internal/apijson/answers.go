package apijson

import (
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
)

// AppendLease appends the answer to an allocate.
func AppendLease(dst []byte, lease api.Lease) []byte {
	dst = AppendQuoted(append(dst, `{"node":`...), lease.Node)
	dst = AppendQuoted(Field(dst, "id"), lease.ID)
	dst = strconv.AppendUint(Field(dst, "serial"), lease.Serial, 10)
	dst = OptionalTime(dst, "createdAt", lease.CreatedAt)
	dst = appendPorts(Field(dst, "ports"), lease.Ports)
	dst = optionalMap(dst, "labels", lease.Labels, AppendQuoted)
	dst = OptionalDuration(dst, "ttl", lease.TTL)
	dst = OptionalDuration(dst, "expiresIn", lease.ExpiresIn)
	dst = OptionalTrue(dst, "stopping", lease.Stopping)
	if lease.Requests != nil {
		dst = OptionalText(append(Field(dst, "requests"), '{'), "cpu", string(lease.Requests.CPU))
		dst = append(OptionalText(dst, "memory", string(lease.Requests.Memory)), '}')
	}
	return append(OptionalText(dst, "team", lease.Team), '}')
}

func appendPorts(dst []byte, ports []api.Port) []byte {
	dst = append(dst, '[')
	for i := range ports {
		dst = appendPort(separate(dst), &ports[i])
	}
	return append(dst, ']')
}

func appendPort(dst []byte, p *api.Port) []byte {
	dst = OptionalText(append(dst, '{'), "name", p.Name)
	dst = OptionalText(dst, "portPolicy", string(p.PortPolicy))
	dst = OptionalText(dst, "range", p.Range)
	dst = OptionalText(dst, "protocol", string(p.Protocol))
	dst = OptionalText(dst, "hostIP", p.HostIP)
	dst = optionalNumber(dst, "hostPort", p.HostPort)
	dst = optionalNumber(dst, "containerPort", p.ContainerPort)
	dst = optionalNumber(dst, "count", p.Count)
	dst = optionalNumber(dst, "align", p.Align)
	return append(dst, '}')
}

// AppendFreed appends the answer to a free.
func AppendFreed(dst []byte, answer api.FreeResponse) []byte {
	return append(strconv.AppendBool(append(dst, `{"freed":`...), answer.Freed), '}')
}

// AppendRenewal appends the answer to a renewal.
func AppendRenewal(dst []byte, answer api.RenewResponse) []byte {
	dst = strconv.AppendInt(append(dst, `{"renewed":`...), int64(answer.Renewed), 10)
	dst = appendTexts(Field(dst, "missing"), answer.Missing)
	dst = OptionalTrue(dst, "needsSync", answer.NeedsSync)
	dst = OptionalTrue(dst, "draining", answer.Draining)
	return append(dst, '}')
}

// AppendResults appends the answer to a batch.
func AppendResults(dst []byte, answer api.BatchResponse) []byte {
	dst = append(dst, `{"results":[`...)
	for _, result := range answer.Results {
		dst = append(separate(dst), '{')
		if result.Lease != nil {
			dst = AppendLease(Field(dst, "lease"), *result.Lease)
		}
		if result.Freed != nil {
			dst = strconv.AppendBool(Field(dst, "freed"), *result.Freed)
		}
		if result.Error != nil {
			encoded, _ := json.Marshal(result.Error, jsontext.AllowInvalidUTF8(true)) // strings cannot fail
			dst = append(Field(dst, "error"), encoded...)
		}
		dst = append(dst, '}')
	}
	return append(dst, "]}"...)
}
