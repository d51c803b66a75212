package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/server/auth"
)

// objects is a feature that keeps named objects of type T.
type objects[T any] interface {
	// Subject returns what to watch for an object, or with "" for the list.
	Subject(name string) cluster.Subject
	List(context.Context, api.Page) (api.List[T], error)
	Get(ctx context.Context, name string) (T, error)
	Put(context.Context, T) (T, error)
	Patch(ctx context.Context, name string, merge func(T) (T, error)) (T, error)
	Delete(ctx context.Context, name string, options api.DeleteOptions) (api.DeleteResponse, error)
}

// collection serves one kind of object under /v1/KINDs.
type collection[T any] struct {
	handlers
	kind    string
	feature objects[T]
	name    func(*T) *string
	version func(T) string
	// hide takes out of an object what the request may not see.
	hide func(*fasthttp.RequestCtx, *T)
	// showsSecrets is that of its reads, and teamWrites is the rule of its writes. No team deletes a node.
	showsSecrets bool
	teamWrites   teamRule
}

func newCollection[T any](h handlers, kind string, feature objects[T], name func(*T) *string, version func(T) string) collection[T] {
	return collection[T]{handlers: h, kind: kind, feature: feature, name: name, version: version, hide: func(*fasthttp.RequestCtx, *T) {}}
}

// routes returns the kind's routes. writer is the role that may change the
// objects, and deleteParams are what its DELETE takes besides uid.
func (o collection[T]) routes(writer auth.Role, deleteParams ...string) []route {
	return o.routesWith(writer, o.answering(o.get), watchParams(), deleteParams...)
}

func (o collection[T]) routesWith(writer auth.Role, getOne handler, getParams []string, deleteParams ...string) []route {
	putOne, patchOne, deleteOne := o.answering(o.put), o.answering(o.patch), answering(o.delete)
	teamDeletes := o.teamWrites
	if writer == auth.Agent { // whose objects are nodes
		teamDeletes = noTeams
		putOne, patchOne, deleteOne = onNodeInPath(putOne), onNodeInPath(patchOne), onNodeInPath(deleteOne)
	}
	all, one := "/v1/"+o.kind+"s", "/v1/"+o.kind+"s/{name}"
	return []route{
		{method: get, path: all, op: "list_" + o.kind + "s", needs: auth.Read, showsSecrets: o.showsSecrets, params: listParams(), handle: o.list},
		{method: get, path: one, op: "get_" + o.kind, needs: auth.Read, showsSecrets: o.showsSecrets, params: getParams, handle: getOne},
		{method: put, path: one, op: "put_" + o.kind, needs: writer, teams: o.teamWrites, handle: putOne},
		{method: patch, path: one, op: "patch_" + o.kind, needs: writer, teams: o.teamWrites, handle: patchOne},
		{method: del, path: one, op: "delete_" + o.kind, needs: writer, teams: teamDeletes, params: append(deleteParams, "uid"), handle: deleteOne},
	}
}

// answering makes a handler of a call that returns one object.
func (o collection[T]) answering(call func(context.Context, *fasthttp.RequestCtx) (T, error)) handler {
	callForNode, isNode := any(call).(func(context.Context, *fasthttp.RequestCtx) (api.Node, error))
	if !isNode {
		return answering(call)
	}
	writer := new(nodeWriter)
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		node, err := callForNode(ctx, c)
		if err != nil {
			return err
		}
		return writer.write(c, node)
	}
}

func (o collection[T]) list(ctx context.Context, c *fasthttp.RequestCtx) error {
	return writeList(ctx, o.handlers, c, o.feature.Subject(""), func(ctx context.Context, page api.Page) (api.List[T], error) {
		list, err := o.feature.List(ctx, page)
		for i := range list.Items {
			o.hide(c, &list.Items[i])
		}
		return list, err
	})
}

func (o collection[T]) get(ctx context.Context, c *fasthttp.RequestCtx) (object T, _ error) {
	name, err := pathName(c)
	if err != nil {
		return object, err
	}
	read := func(ctx context.Context) (T, error) { return o.feature.Get(ctx, name) }
	object, err = watched(ctx, o.handlers, c, o.feature.Subject(name), read, o.version)
	o.hide(c, &object)
	return object, err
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

func (o collection[T]) delete(ctx context.Context, c *fasthttp.RequestCtx) (answer api.DeleteResponse, _ error) {
	name, err := pathName(c)
	if err != nil {
		return answer, err
	}
	query := c.QueryArgs()
	options := api.DeleteOptions{UID: string(query.Peek("uid"))}
	if query.Has("uid") && options.UID == "" {
		return answer, api.Invalidf("uid", "is empty; leave it out to delete the %s whatever its uid", o.kind)
	}
	if options.Force, err = boolParam(query, "force"); err != nil {
		return answer, err
	}
	return o.feature.Delete(ctx, name, options)
}
