package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const servicesPath = "/v1/services"

// Service returns a service with its backends and events, or [api.ErrNotFound].
func (c *Client) Service(ctx context.Context, name string, options ...ReadOption) (api.Service, error) {
	return callNamed[api.Service](ctx, c, servicesPath, name, get("", options))
}

// Services yields the services in name order, without their backends. An error is the last thing that it yields.
func (c *Client) Services(ctx context.Context, options ...ReadOption) iter.Seq2[api.Service, error] {
	return objects[api.Service](ctx, c, servicesPath, options)
}

// ServicePage returns one page of the services, without their backends, with the version to watch.
func (c *Client) ServicePage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Service], error) {
	return call[api.List[api.Service]](ctx, c, getPage(servicesPath, page, options))
}

// PutService creates or replaces a service. A port without a NodePort keeps the one that it has.
func (c *Client) PutService(ctx context.Context, service api.Service) (api.Service, error) {
	return callNamed[api.Service](ctx, c, servicesPath, service.Name, withBody(http.MethodPut, "", service))
}

// PatchService applies a JSON merge patch (RFC 7396), such as {"type":"LoadBalancer"}, to a service that exists.
func (c *Client) PatchService(ctx context.Context, name string, patch json.RawMessage) (api.Service, error) {
	return callNamed[api.Service](ctx, c, servicesPath, name, withBody(http.MethodPatch, "", patch))
}

// DeleteService reports whether there was such a service. One with a finalizer
// stays until its balancer has been removed.
func (c *Client) DeleteService(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, servicesPath, name, request{})
}

// DeleteServiceWith is [Client.DeleteService] with options. Give the UID where it
// is known: only then does a late or repeated attempt spare a newer service.
func (c *Client) DeleteServiceWith(ctx context.Context, name string, options api.DeleteOptions) (bool, error) {
	return c.deleteNamed(ctx, servicesPath, name, deleting(options))
}

// ForceDeleteService is [Client.DeleteService] that does not wait for a balancer.
func (c *Client) ForceDeleteService(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, servicesPath, name, deleting(api.DeleteOptions{Force: true}))
}

// ReportService is how a balancer tells what it has done. It returns the service
// without its backends, or [api.ErrNotFound], or [api.ErrConflict] for another
// UID. A repeat after an unknown outcome may count the event twice.
func (c *Client) ReportService(ctx context.Context, name string, report api.ServiceReport) (api.Service, error) {
	return callNamed[api.Service](ctx, c, servicesPath, name, post("/report", report))
}
