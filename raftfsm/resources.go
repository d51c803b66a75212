package raftfsm

import "github.com/portd/portd/api"

// addRequests adds a lease's requests to the node's sum, or with a sign of -1 takes them off.
func (n *node) addRequests(requests api.Amounts, sign int64) {
	if requests == (api.Amounts{}) {
		return
	}
	sum := &n.writeDetails().requested
	sum.MilliCPU += sign * requests.MilliCPU
	sum.MemoryBytes += sign * requests.MemoryBytes
}

// roomInResources returns how many leases with some requests fit in what is left of
// the node's CPU, and of its memory. A resource that the node does not give sets no limit.
func (n *node) roomInResources(requests api.Amounts) (byCPU, byMemory int) {
	byCPU, byMemory = maxRoom, maxRoom
	if n.spec == nil {
		return byCPU, byMemory
	}
	requested := n.readDetails().requested
	if n.spec.Resources.CPU != "" {
		byCPU = timesWithin(n.spec.parsed.amounts.MilliCPU-requested.MilliCPU, requests.MilliCPU)
	}
	if n.spec.Resources.Memory != "" {
		byMemory = timesWithin(n.spec.parsed.amounts.MemoryBytes-requested.MemoryBytes, requests.MemoryBytes)
	}
	return byCPU, byMemory
}

// timesWithin returns how many times a request fits in what is left, which may be less than nothing.
func timesWithin(left, request int64) int {
	if request <= 0 {
		return maxRoom
	}
	return int(min(max(left, 0)/request, maxRoom))
}

// showRequested is empty for a node that has neither resources nor requests.
func (n *node) showRequested() api.Resources {
	requested := n.readDetails().requested
	if requested == (api.Amounts{}) && (n.spec == nil || n.spec.Resources == api.Resources{}) {
		return api.Resources{}
	}
	return requested.Resources()
}
