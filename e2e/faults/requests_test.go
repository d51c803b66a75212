package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// request is something that can be asked of both the model and portd.
type request interface {
	fmt.Stringer
	// apply returns the model's next state and its answer, which is nil if the
	// request cannot have taken effect in this state.
	apply(node) (node, answer)
	send(ctx context.Context, via *portdtest.Client, node string) (answer, error)
}

var (
	errNotSent  = errors.New("the member took no connection")
	errNoAnswer = errors.New("the connection was lost")
)

// ballast fills the logs, so that members of a long round restart from snapshots.
var ballast = strings.Repeat("x", 1000)

func (a allocate) send(ctx context.Context, via *portdtest.Client, node string) (answer, error) {
	granted, err := call[api.Lease](ctx, via, http.MethodPost, "/v1/allocate", api.AllocateRequest{
		Node:   node,
		ID:     a.id.String(),
		Ports:  []api.Port{{HostPort: a.port}},
		Labels: api.Labels{"origin": fmt.Sprint(a.origin), "ballast": ballast},
		Wait:   api.Duration(a.wait),
	})
	if refused, ok := errors.AsType[*api.Error](err); ok && refused.Code.Status() == http.StatusConflict {
		return refusal{code: refused.Code, holder: refused.Holder}, nil
	}
	if err != nil {
		return nil, err
	}
	return parseLease(granted, node)
}

func (f free) send(ctx context.Context, via *portdtest.Client, node string) (answer, error) {
	body := api.FreeRequest{Node: node, ID: f.id.String()}
	if f.serial != 0 {
		body.Serial = &f.serial
	}
	response, err := call[api.FreeResponse](ctx, via, http.MethodPost, "/v1/free", body)
	return freed(response.Freed), err
}

func (list) send(ctx context.Context, via *portdtest.Client, node string) (answer, error) {
	page, err := call[api.List[api.Lease]](ctx, via, http.MethodGet, "/v1/leases?node="+node, nil)
	if err != nil {
		return nil, err
	}
	var all leases
	for _, item := range page.Items {
		l, err := parseLease(item, node)
		if err != nil {
			return nil, err
		}
		if all[l.id].exists() {
			return nil, fmt.Errorf("%v is listed twice", l.id)
		}
		all[l.id] = l
	}
	return all, nil
}

func (l lookup) send(ctx context.Context, via *portdtest.Client, node string) (answer, error) {
	status, err := call[api.PortStatus](ctx, via, http.MethodGet, fmt.Sprintf("/v1/nodes/%s/ports/%d", node, l.port), nil)
	switch {
	case err != nil:
		return nil, err
	case status.State == api.PortFree && len(status.Holders) == 0:
		return heldBy(""), nil
	case status.State == api.PortHeld && len(status.Holders) == 1:
		return heldBy(status.Holders[0].Holder), nil
	default:
		return nil, fmt.Errorf("a port must be free or have one holder, but is %+v", status)
	}
}

func parseLease(l api.Lease, node string) (lease, error) {
	id, idErr := strconv.ParseUint(strings.TrimPrefix(l.ID, "l"), 10, 0)
	from, originErr := strconv.ParseUint(l.Labels["origin"], 10, 64)
	if errors.Join(idErr, originErr) != nil || id >= leaseIDs || l.Node != node || l.Serial == 0 || len(l.Ports) != 1 {
		return lease{}, fmt.Errorf("nobody asked for the lease %+v", l)
	}
	port := l.Ports[0]
	return lease{id: leaseID(id), port: port.HostPort, static: port.PortPolicy == api.Static, serial: l.Serial, origin: origin(from)}, nil
}

// call differs from the harness's in that it can be abandoned, and tells whether the request left.
func call[A any](ctx context.Context, via *portdtest.Client, method, path string, body any) (decoded A, err error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return decoded, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+via.Addr+path, &encoded)
	if err != nil {
		return decoded, err
	}
	response, err := via.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return decoded, fmt.Errorf("%w: %w", errNotSent, err)
	}
	if err != nil {
		return decoded, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	if err := response.Err(); err != nil {
		return decoded, err
	}
	err = json.Unmarshal([]byte(response.Body), &decoded)
	return decoded, err
}
