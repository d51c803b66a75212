package leasejson

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/portd/portd/api"
)

// AppendLease appends the answer to an allocate.
func AppendLease(dst []byte, lease api.Lease) []byte {
	dst = appendQuoted(append(dst, `{"node":`...), lease.Node)
	dst = appendQuoted(field(dst, "id"), lease.ID)
	dst = strconv.AppendUint(field(dst, "serial"), lease.Serial, 10)
	if !lease.CreatedAt.IsZero() {
		dst = appendTime(field(dst, "createdAt"), lease.CreatedAt)
	}
	dst = appendPorts(field(dst, "ports"), lease.Ports)
	dst = optionalMap(dst, "labels", lease.Labels, appendQuoted)
	dst = optionalDuration(dst, "ttl", lease.TTL)
	dst = optionalDuration(dst, "expiresIn", lease.ExpiresIn)
	if lease.Stopping {
		dst = append(field(dst, "stopping"), "true"...)
	}
	if lease.Requests != nil {
		dst = optionalText(append(field(dst, "requests"), '{'), "cpu", string(lease.Requests.CPU))
		dst = append(optionalText(dst, "memory", string(lease.Requests.Memory)), '}')
	}
	return append(optionalText(dst, "team", lease.Team), '}')
}

func appendPorts(dst []byte, ports []api.Port) []byte {
	dst = append(dst, '[')
	for i := range ports {
		dst = appendPort(separate(dst), &ports[i])
	}
	return append(dst, ']')
}

func appendPort(dst []byte, p *api.Port) []byte {
	dst = optionalText(append(dst, '{'), "name", p.Name)
	dst = optionalText(dst, "portPolicy", string(p.PortPolicy))
	dst = optionalText(dst, "range", p.Range)
	dst = optionalText(dst, "protocol", string(p.Protocol))
	dst = optionalText(dst, "hostIP", p.HostIP)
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
	dst = appendTexts(field(dst, "missing"), answer.Missing)
	if answer.NeedsSync {
		dst = append(field(dst, "needsSync"), "true"...)
	}
	if answer.Draining {
		dst = append(field(dst, "draining"), "true"...)
	}
	return append(dst, '}')
}

// AppendResults appends the answer to a batch.
func AppendResults(dst []byte, answer api.BatchResponse) []byte {
	dst = append(dst, `{"results":[`...)
	for _, result := range answer.Results {
		dst = append(separate(dst), '{')
		if result.Lease != nil {
			dst = AppendLease(field(dst, "lease"), *result.Lease)
		}
		if result.Freed != nil {
			dst = strconv.AppendBool(field(dst, "freed"), *result.Freed)
		}
		if result.Error != nil {
			encoded, _ := json.Marshal(result.Error, jsontext.AllowInvalidUTF8(true)) // strings cannot fail
			dst = append(field(dst, "error"), encoded...)
		}
		dst = append(dst, '}')
	}
	return append(dst, "]}"...)
}

// separate appends a comma, unless a list or an object has just begun.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

func field(dst []byte, name string) []byte {
	return append(append(append(separate(dst), '"'), name...), '"', ':')
}

func appendQuoted(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it replaces what is not UTF-8
	return dst
}

func appendTexts(dst []byte, texts []string) []byte {
	dst = append(dst, '[')
	for _, text := range texts {
		dst = appendQuoted(separate(dst), text)
	}
	return append(dst, ']')
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

func optionalMap[V any](dst []byte, name string, entries map[string]V, appendValue func([]byte, V) []byte) []byte {
	if len(entries) == 0 {
		return dst
	}
	dst = append(field(dst, name), '{')
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		dst = appendValue(append(appendQuoted(separate(dst), key), ':'), entries[key])
	}
	return append(dst, '}')
}

func optionalText(dst []byte, name, text string) []byte {
	if text == "" {
		return dst
	}
	return appendQuoted(field(dst, name), text)
}

func optionalNumber(dst []byte, name string, number int) []byte {
	if number == 0 {
		return dst
	}
	return strconv.AppendInt(field(dst, name), int64(number), 10)
}

func optionalDuration(dst []byte, name string, d api.Duration) []byte {
	if d == 0 {
		return dst
	}
	return appendQuoted(field(dst, name), d.String())
}
