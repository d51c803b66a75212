package launch

import "github.com/portd/portd/api"

// Superseded reports whether holder, which conflicts with lease, was granted before it. If so,
// holder had ended by the time of that grant, and exists only because a backup was restored.
// The times are compared too, because a newly created cluster starts its serials over.
func Superseded(holder, lease api.Lease) bool {
	return holder.Serial < lease.Serial && !holder.CreatedAt.After(lease.CreatedAt)
}
