package openapi

import (
	"reflect"

	"github.com/portd/portd/api"
)

// operation is what the router does not know of a route.
type operation struct {
	summary string
	// request is nil if there is no body, and answer if it is of contentType and not JSON.
	request, answer reflect.Type
	contentType     string
	// bodyIsOptional lets the request be sent without its body.
	bodyIsOptional bool
	// required has the query parameters that must be given, with what they mean to this route.
	required map[string]parameter
	// special has the other query parameters whose meaning is this route's own.
	special map[string]parameter
}

func taking[Request, Answer any](summary string) operation {
	return operation{summary: summary, request: reflect.TypeFor[Request](), answer: reflect.TypeFor[Answer]()}
}

func giving[Answer any](summary string) operation {
	return operation{summary: summary, answer: reflect.TypeFor[Answer]()}
}

func (op operation) orNoBody() operation {
	op.bodyIsOptional = true
	return op
}

func (op operation) requiring(name string, meaning parameter) operation {
	op.required = map[string]parameter{name: meaning}
	return op
}

// MergePatch is the body of a PATCH, in which any field may be missing or null.
type MergePatch struct{}

// Health answers the probes.
type Health struct {
	OK bool `json:"ok"`
}

func addKind[T any](to map[string]operation, kind, withArticle string) {
	to["list_"+kind+"s"] = giving[api.List[T]]("List or watch the " + kind + "s")
	to["get_"+kind] = giving[T]("Read or watch " + withArticle)
	to["put_"+kind] = taking[T, T]("Create or replace " + withArticle)
	to["patch_"+kind] = taking[MergePatch, T]("Change " + withArticle + " by a merge patch (RFC 7396)")
	to["delete_"+kind] = giving[api.DeleteResponse]("Delete " + withArticle)
}

func operations() map[string]operation {
	all := map[string]operation{
		"allocate":       taking[api.AllocateRequest, api.Lease]("Take ports on a node"),
		"free":           taking[api.FreeRequest, api.FreeResponse]("End a lease"),
		"renew":          taking[api.RenewRequest, api.RenewResponse]("Start the TTLs of leases again"),
		"batch":          taking[api.BatchRequest, api.BatchResponse]("Allocate and free up to 1,000 times"),
		"sync":           taking[api.SyncRequest, api.SyncResponse]("Make portd agree with a node"),
		"fit":            taking[api.FitRequest, api.FitResponse]("Ask where ports would fit"),
		"list_leases":    giving[api.List[api.Lease]]("List or watch the leases"),
		"get_port":       giving[api.PortStatus]("Say who holds a port on a node"),
		"get_usage":      giving[api.Usage]("Measure the ranges and the fullest nodes"),
		"heartbeat":      taking[api.HeartbeatRequest, api.HeartbeatResponse]("Keep a node ready, for some sets or for all").orNoBody(),
		"list_standings": giving[api.List[api.Standing]]("List or watch what a balancer needs of the nodes"),
		"list_servers":   giving[api.List[api.Server]]("List or watch a set's servers"),
		"get_server":     giving[api.Server]("Read or watch a server"),
		"change_server":  taking[api.ServerChange, api.Server]("Change a server"),
		"recover_server": giving[api.Server]("Take back a server whose node was lost, as its agent"),
		"list_revisions": giving[api.List[api.Revision]]("List the templates that a set keeps"),
		"rollback":       taking[api.RollbackRequest, api.Set]("Make a kept template the set's"),
		"claim":          taking[api.ClaimRequest, api.Server]("Make one server Allocated"),
		"report":         taking[api.ServiceReport, api.Service]("Report on a service, as its balancer"),
		"get_cluster":    giving[api.Cluster]("Show the members and shards"),
		"remove_member":  giving[api.DeleteResponse]("Move a member's replicas away, and remove it"),
		"verify":         giving[api.Verification]("Check that all replicas agree"),
		"resume":         taking[api.ResumeRequest, api.ResumeResponse]("Let a restored cluster, or one node, grant again").orNoBody(),
		"livez":          giving[Health]("Say that the process is up"),
		"readyz":         giving[Health]("Say whether every shard can serve"),
		"snapshot":       {summary: "Save a backup", contentType: "application/octet-stream"},
		"profile":        {summary: "Take a profile for go tool pprof", contentType: "*/*"},
		"metrics":        {summary: "Show the metrics", contentType: "text/plain"},
		"openapi":        {summary: "Show this document", contentType: "application/json"},
		"page":           {summary: "Show the web page", contentType: "text/html"},
		"page_file":      {summary: "Fetch a file of the web page", contentType: "*/*"},
	}
	all["discover"] = giving[[]api.TargetGroup]("List a named port of the leases, for Prometheus's http_sd").
		requiring("port", parameter{text, "The name of the port. It also finds NAME-tcp."})
	events := giving[api.ChangeEvents]("Read or follow the changes")
	events.special = map[string]parameter{
		"after": {text, `The next of an earlier answer, or "now". Without it, the events start with the oldest that is kept.`},
		"wait":  {reflect.TypeFor[api.Duration](), "How long to wait for an event, at most 5m. Without it, the answer comes at once."},
	}
	all["list_events"] = events
	all["get_history"] = giving[api.History]("Say who held a port, or where an id was held")
	addKind[api.Range](all, "range", "a range")
	addKind[api.Node](all, "node", "a node")
	addKind[api.Placement](all, "placement", "a placement")
	addKind[api.Set](all, "set", "a set")
	addKind[api.Autoscaler](all, "autoscaler", "an autoscaler")
	addKind[api.Service](all, "service", "a service")
	addKind[api.Team](all, "team", "a team")
	return all
}

type parameter struct {
	of      reflect.Type
	meaning string
}

var text, flagged, whole = reflect.TypeFor[string](), reflect.TypeFor[bool](), reflect.TypeFor[int]()

var queryParameters = map[string]parameter{
	"stale":     {flagged, "Lets any replica answer, even without a quorum."},
	"after":     {text, "Waits until the version is another than this."},
	"wait":      {reflect.TypeFor[api.Duration](), "How long to wait for that: 30s by default, and at most 5m."},
	"limit":     {whole, "The most items to answer with."},
	"cursor":    {text, "The next of the page before."},
	"force":     {flagged, "Also ends what would keep the object."},
	"uid":       {text, "Deletes nothing unless the object has this uid. Nodes, ranges and teams have none."},
	"node":      {text, "Only those on this node."},
	"range":     {text, "Only those with a port from this range."},
	"id":        {text, "Only those with this id."},
	"port":      {whole, "Only those that hold this port."},
	"label":     {reflect.TypeFor[[]string](), "Only those with every KEY=VALUE."},
	"set":       {text, "Only those of this set."},
	"state":     {reflect.TypeFor[api.ServerState](), "Only those in this state."},
	"kind":      {reflect.TypeFor[api.Kind](), "Only those of this kind."},
	"action":    {reflect.TypeFor[api.Action](), "Only those with this action."},
	"name":      {text, "Only those of the objects with this name."},
	"last":      {whole, "Answers with so many of the newest, in place of after, wait and limit."},
	"at":        {text, "Only those that were held at this time, in RFC 3339 with or without seconds."},
	"since":     {text, "Only those from this time on, in RFC 3339 with or without seconds."},
	"until":     {text, "Only those up to this time, in RFC 3339 with or without seconds."},
	"claim":     {text, "Only the servers with a claim of this id."},
	"backends":  {whole, "Answers with at most so many of the backends. It cannot go with after."},
	"contains":  {text, "Only the nodes whose names contain this."},
	"nodeState": {text, "Only the nodes in this state: ready, cordoned, draining, not_ready, unregistered or virtual."},
}
