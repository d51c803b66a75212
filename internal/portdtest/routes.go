package portdtest

import (
	"fmt"
	"net/http"

	"github.com/portd/portd/api"
)

// Ready returns nil if /readyz answers 200.
func (c *Client) Ready() error {
	_, err := Call[struct{}](c, http.MethodGet, "/readyz", "")
	return err
}

// Allocate asks for a lease with the given entries.
func (c *Client) Allocate(node, id string, ports ...api.Port) (api.Lease, error) {
	return c.AllocateWith(api.AllocateRequest{Node: node, ID: id, Ports: append([]api.Port{}, ports...)})
}

// AllocateWith asks for a lease.
func (c *Client) AllocateWith(request api.AllocateRequest) (api.Lease, error) {
	return CallJSON[api.Lease](c, http.MethodPost, "/v1/allocate", request)
}

// Free ends a lease whatever its serial, and reports whether there was one.
func (c *Client) Free(node, id string) (bool, error) {
	return c.FreeWith(api.FreeRequest{Node: node, ID: id})
}

// FreeWith reports whether the request ended a lease.
func (c *Client) FreeWith(request api.FreeRequest) (bool, error) {
	answer, err := CallJSON[api.FreeResponse](c, http.MethodPost, "/v1/free", request)
	return answer.Freed, err
}

// Batch returns a result for each op.
func (c *Client) Batch(ops ...api.BatchOp) ([]api.BatchResult, error) {
	answer, err := CallJSON[api.BatchResponse](c, http.MethodPost, "/v1/batch", api.BatchRequest{Ops: append([]api.BatchOp{}, ops...)})
	return answer.Results, err
}

// LeasePage returns one page of the leases, given a query such as "node=n1&limit=2".
func (c *Client) LeasePage(query string) (api.List[api.Lease], error) {
	return Call[api.List[api.Lease]](c, http.MethodGet, "/v1/leases?"+query, "")
}

// Leases returns the leases of all pages of a query.
func (c *Client) Leases(query string) ([]api.Lease, error) {
	page, err := c.LeasePage(query)
	leases := page.Items
	for err == nil && page.Next != "" {
		page, err = c.LeasePage(query + "&cursor=" + page.Next)
		leases = append(leases, page.Items...)
	}
	return leases, err
}

// PortStatus says who holds a port on a node.
func (c *Client) PortStatus(node string, port int) (api.PortStatus, error) {
	return Call[api.PortStatus](c, http.MethodGet, fmt.Sprintf("/v1/nodes/%s/ports/%d", node, port), "")
}

// RangePage returns one page of the ranges.
func (c *Client) RangePage(query string) (api.List[api.Range], error) {
	return Call[api.List[api.Range]](c, http.MethodGet, "/v1/ranges?"+query, "")
}

// Range returns a range.
func (c *Client) Range(name string) (api.Range, error) {
	return Call[api.Range](c, http.MethodGet, "/v1/ranges/"+name, "")
}

// PutRange creates or replaces a range.
func (c *Client) PutRange(name, ports string) (api.Range, error) {
	return CallJSON[api.Range](c, http.MethodPut, "/v1/ranges/"+name, api.Range{Name: name, Ports: ports})
}

// DeleteRange reports whether there was such a range.
func (c *Client) DeleteRange(name string) (bool, error) {
	answer, err := Call[api.DeleteResponse](c, http.MethodDelete, "/v1/ranges/"+name, "")
	return answer.Deleted, err
}
