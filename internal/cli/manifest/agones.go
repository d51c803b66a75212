package manifest

import (
	"cmp"
	"strings"

	"github.com/portd/portd/api"
)

// isAgones takes a missing apiVersion too, as portd has no kinds of these names.
func isAgones(apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return apiVersion == "" || strings.HasSuffix("."+group, ".agones.dev")
}

const podTemplatePath = "spec.template.spec.template"

var fleetPaths = []renaming{
	{"name", "metadata.name"}, {"template.labels", "spec.template.metadata.labels"}, {"template.", "spec.template.spec."}, {"", "spec."},
}

// fleet is a Fleet, or a GameServerSet, which only lacks the strategy.
type fleet struct {
	resource
	Spec struct {
		Replicas           *int           `json:"replicas"`
		Scheduling         api.Scheduling `json:"scheduling"`
		Priorities         []api.Priority `json:"priorities"`
		Strategy           unused         `json:"strategy"`
		AllocationOverflow unused         `json:"allocationOverflow"`
		Template           *struct {
			Metadata metadata       `json:"metadata"`
			Spec     gameServerSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

type gameServerSpec struct {
	Ports    []gameServerPort               `json:"ports"`
	Players  *api.TemplatePlayers           `json:"players"`
	Counters map[string]api.TemplateCounter `json:"counters"`
	Lists    map[string]api.TemplateList    `json:"lists"`

	Container  unused `json:"container"`
	Eviction   unused `json:"eviction"`
	Health     unused `json:"health"`
	Scheduling unused `json:"scheduling"`
	SDKServer  unused `json:"sdkServer"`
	Template   unused `json:"template"`
}

type gameServerPort struct {
	Name          string         `json:"name"`
	Range         string         `json:"range"`
	PortPolicy    api.PortPolicy `json:"portPolicy"`
	Protocol      api.Protocol   `json:"protocol"`
	ContainerPort int            `json:"containerPort"`
	HostPort      int            `json:"hostPort"`
	Container     unused         `json:"container"`
}

func (f *fleet) convert() (object, []string, error) {
	given := f.Spec.Template
	if given == nil {
		return nil, nil, api.Invalidf("spec.template", "is required")
	}
	template := api.Template{Labels: given.Metadata.Labels, Players: given.Spec.Players, Counters: given.Spec.Counters, Lists: given.Spec.Lists}
	if template.Players != nil {
		template.Players.InitialCapacity = cmp.Or(template.Players.InitialCapacity, new(int64(0)))
	}
	for _, p := range given.Spec.Ports {
		template.Ports = append(template.Ports, api.Port{
			Name: p.Name, Range: p.Range, PortPolicy: cmp.Or(p.PortPolicy, api.Dynamic), Protocol: cmp.Or(p.Protocol, api.UDP),
			ContainerPort: p.ContainerPort, HostPort: p.HostPort,
		})
	}
	dropped := f.Metadata.droppedTags()
	if len(given.Metadata.ownAnnotations()) > 0 {
		dropped = append(dropped, "spec.template.metadata.annotations")
	}
	set := api.Set{Name: f.Metadata.Name, Replicas: f.Spec.Replicas, Scheduling: f.Spec.Scheduling, Priorities: f.Spec.Priorities, Template: &template}
	return &setObject{set}, dropped, nil
}

var fleetAutoscalerPaths = []renaming{{"name", "spec.fleetName"}, {"", "spec."}}

type fleetAutoscaler struct {
	resource
	Spec struct {
		FleetName string             `json:"fleetName"`
		Policy    api.Policy         `json:"policy"`
		Sync      api.AutoscalerSync `json:"sync"`
	} `json:"spec"`
}

func (a *fleetAutoscaler) convert() (object, []string, error) {
	sync := a.Spec.Sync
	if seconds := sync.FixedInterval.Seconds; seconds != nil && *seconds == 0 {
		sync.FixedInterval.Seconds = nil
	}
	return &autoscalerObject{api.Autoscaler{Name: a.Spec.FleetName, Policy: a.Spec.Policy, Sync: sync}}, a.Metadata.droppedTags(), nil
}
