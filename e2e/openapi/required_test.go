package openapi

// alwaysAnswered has the fields that Go leaves out when they are empty, and that
// no answer lacks. Real answers are held to it, those of the barest objects too.
var alwaysAnswered = map[string][]string{
	"Autoscaler":      {"sync", "uid", "version"},
	"AutoscalerSync":  {"type", "fixedInterval"},
	"ChainEntry":      {"id"},
	"Event":           {"count", "lastAt"},
	"FixedInterval":   {"seconds"},
	"Lease":           {"createdAt"},
	"Node":            {"ready", "status", "version"},
	"Placement":       {"state", "scheduling", "uid", "serial", "version"},
	"Port":            {"portPolicy", "protocol"},
	"Priority":        {"order"},
	"Range":           {"version"},
	"Service":         {"type", "externalTrafficPolicy", "sessionAffinity", "uid", "version"},
	"ServicePort":     {"protocol"},
	"Set":             {"replicas", "scheduling", "stopGrace", "startTimeout", "limits", "template", "revision", "status", "uid", "version"},
	"RollingLimits":   {"maxSurge", "maxUnavailable"},
	"Server":          {"revision"},
	"SetStatus":       {"rollout"},
	"Strategy":        {"type", "progressDeadline"},
	"Team":            {"maxPorts", "version"},
	"TemplateHealth":  {"initialDelaySeconds", "periodSeconds", "failureThreshold"},
	"HTTPProbe":       {"path"},
	"SetLimits":       {"maxCreate", "maxInFlight", "maxDelete"},
	"TemplateCounter": {"capacity"},
	"TemplateList":    {"capacity"},
	"TemplatePlayers": {"initialCapacity"},
}
