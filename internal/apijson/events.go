package apijson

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
		dst = appendTime(Field(append(separate(dst), '{'), "time"), e.Time)
		dst = AppendQuoted(Field(dst, "kind"), string(e.Kind))
		dst = AppendQuoted(Field(dst, "action"), string(e.Action))
		dst = OptionalText(OptionalText(dst, "reason", string(e.Reason)), "by", e.By)
		dst = append(AppendLease(Field(dst, "object"), *lease), '}')
	}
	return append(AppendQuoted(Field(append(dst, ']'), "next"), page.Next), '}'), true
}
