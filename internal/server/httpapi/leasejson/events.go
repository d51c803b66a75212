package leasejson

import "github.com/portd/portd/api"

// AppendEvents appends a page of events, and returns false unless all of them are of leases.
func AppendEvents(dst []byte, page api.ChangeEvents) (_ []byte, allLeases bool) {
	dst = append(dst, `{"items":[`...)
	for i := range page.Items {
		e := &page.Items[i]
		lease, isLease := e.Object.(*api.Lease)
		if !isLease {
			return dst, false
		}
		dst = appendTime(field(append(separate(dst), '{'), "time"), e.Time)
		dst = appendQuoted(field(dst, "kind"), string(e.Kind))
		dst = appendQuoted(field(dst, "action"), string(e.Action))
		dst = optionalText(optionalText(dst, "reason", string(e.Reason)), "by", e.By)
		dst = append(AppendLease(field(dst, "object"), *lease), '}')
	}
	return append(appendQuoted(field(append(dst, ']'), "next"), page.Next), '}'), true
}
