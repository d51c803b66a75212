package launch

import "github.com/portd/portd/api"

// Superseded reports whether a holder that is in the way of a lease was granted
// before it. Then it had ended by that grant, and only a restore has brought it
// back. The serial alone does not tell, as a cluster that is made anew starts them over.
func Superseded(holder, lease api.Lease) bool {
	return holder.Serial < lease.Serial && !holder.CreatedAt.After(lease.CreatedAt)
}
