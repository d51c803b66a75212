package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/auth"
	"github.com/portd/portd/internal/cluster"
)

// objects is a feature that keeps named objects of type T.
type objects[T any] interface {
	// Subject returns what to watch for an object, or with "" for the list.
	Subject(name string) cluster.Subject
	List(context.Context, api.Page) (api.List[T], error)
	Get(ctx context.Context, name string) (T, error)
	Put(context.Context, T) (T, error)
	Patch(ctx context.Context, name string, merge func(T) (T, error)) (T, error)
}

// collection serves one kind of object under /v1/KINDs.
type collection[T any] struct {
	handlers
	kind    string
	feature objects[T]
	name    func(*T) *string
	version func(T) string
}

// routes returns all but DELETE, in which kinds differ. writer is the role that may change the objects.
func (o collection[T]) routes(writer auth.Role) []route {
	return o.routesWith(writer, answering(o.get))
}

func (o collection[T]) routesWith(writer auth.Role, getOne handler) []route {
	putOne, patchOne := answering(o.put), answering(o.patch)
	if writer == auth.Agent { // whose objects are nodes
		putOne, patchOne = onNodeInPath(putOne), onNodeInPath(patchOne)
	}
	all, one := "/v1/"+o.kind+"s", "/v1/"+o.kind+"s/{name}"
	return []route{
		{method: get, path: all, op: "list_" + o.kind + "s", needs: auth.Read, params: listParams(), handle: answering(o.list)},
		{method: get, path: one, op: "get_" + o.kind, needs: auth.Read, params: watchParams(), handle: getOne},
		{method: put, path: one, op: "put_" + o.kind, needs: writer, handle: putOne},
		{method: patch, path: one, op: "patch_" + o.kind, needs: writer, handle: patchOne},
	}
}

func (o collection[T]) list(ctx context.Context, c *fasthttp.RequestCtx) (list api.List[T], _ error) {
	page, err := pageOf(c.QueryArgs())
	if err != nil {
		return list, err
	}
	read := func(ctx context.Context) (api.List[T], error) { return o.feature.List(ctx, page) }
	return watched(ctx, o.handlers, c, o.feature.Subject(""), read, listVersion)
}

func (o collection[T]) get(ctx context.Context, c *fasthttp.RequestCtx) (object T, _ error) {
	name, err := pathName(c)
	if err != nil {
		return object, err
	}
	read := func(ctx context.Context) (T, error) { return o.feature.Get(ctx, name) }
	return watched(ctx, o.handlers, c, o.feature.Subject(name), read, o.version)
}

// inBody returns the body's object, under the name in the path.
func (o collection[T]) inBody(c *fasthttp.RequestCtx) (object T, _ error) {
	name, err := pathName(c)
	if err != nil {
		return object, err
	}
	if err := decode(c.PostBody(), &object); err != nil {
		return object, err
	}
	err = checkBodyName(*o.name(&object), name)
	*o.name(&object) = name
	return object, err
}

func (o collection[T]) put(ctx context.Context, c *fasthttp.RequestCtx) (T, error) {
	object, err := o.inBody(c)
	if err != nil {
		return object, err
	}
	return o.feature.Put(ctx, object)
}

func (o collection[T]) patch(ctx context.Context, c *fasthttp.RequestCtx) (object T, _ error) {
	name, err := pathName(c)
	if err != nil {
		return object, err
	}
	// The merge would hide an unknown field that is null, or one that is repeated.
	if err := decodePatch(c.PostBody(), &object); err != nil {
		return object, err
	}
	if err := checkBodyName(*o.name(&object), name); err != nil {
		return object, err
	}
	return o.feature.Patch(ctx, name, func(present T) (T, error) {
		merged, err := mergePatch(present, c.PostBody())
		*o.name(&merged) = name
		return merged, err
	})
}

// withForce makes a handler of a DELETE that takes force=true.
func withForce(call func(ctx context.Context, name string, force bool) (api.DeleteResponse, error)) handler {
	return answering(func(ctx context.Context, c *fasthttp.RequestCtx) (answer api.DeleteResponse, _ error) {
		name, err := pathName(c)
		if err != nil {
			return answer, err
		}
		force, err := boolParam(c.QueryArgs(), "force")
		if err != nil {
			return answer, err
		}
		return call(ctx, name, force)
	})
}
