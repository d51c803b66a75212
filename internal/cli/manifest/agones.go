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

var fleetPaths = []renaming{
	{"name", "metadata.name"},
	{"stopGrace", podSpecPath + ".terminationGracePeriodSeconds"},
	{"template.labels", "spec.template.metadata.labels"},
	{"template.annotations", "spec.template.metadata.annotations"},
	{"template.image", anyContainerPath + ".image"},
	{"template.env", anyContainerPath + ".env"},
	{"template.resources", anyContainerPath + ".resources"},
	{"template.", "spec.template.spec."},
	{"", "spec."},
}

// fleet is a Fleet, or a GameServerSet, which only lacks the strategy.
type fleet struct {
	resource
	isGameServerSet bool
	Spec            struct {
		Replicas   *int           `json:"replicas"`
		Scheduling api.Scheduling `json:"scheduling"`
		Priorities []api.Priority `json:"priorities"`
		Strategy   struct {
			Type          api.StrategyType   `json:"type"`
			RollingUpdate *api.RollingLimits `json:"rollingUpdate"`
		} `json:"strategy"`
		AllocationOverflow api.Metadata `json:"allocationOverflow"`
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
	Health   gameServerHealth               `json:"health"`
	// Container names the game's among the pod's containers.
	Container string      `json:"container"`
	Template  podTemplate `json:"template"`

	Eviction   unused `json:"eviction"`
	Scheduling unused `json:"scheduling"`
	SDKServer  unused `json:"sdkServer"`
}

// gameServerHealth takes 0 for the default, as Agones does.
type gameServerHealth struct {
	Disabled            bool `json:"disabled"`
	InitialDelaySeconds int  `json:"initialDelaySeconds"`
	PeriodSeconds       int  `json:"periodSeconds"`
	FailureThreshold    int  `json:"failureThreshold"`
}

// convert returns nil for the empty object that kubectl prints, so that it is the same template as the file's.
func (h gameServerHealth) convert() *api.Health {
	if h == (gameServerHealth{}) {
		return nil
	}
	health := &api.Health{Disabled: h.Disabled, PeriodSeconds: h.PeriodSeconds, FailureThreshold: h.FailureThreshold}
	if h.InitialDelaySeconds != 0 {
		health.InitialDelaySeconds = &h.InitialDelaySeconds
	}
	return health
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
	template := api.Template{
		Labels: given.Metadata.Labels, Annotations: given.Metadata.ownAnnotations(), Health: given.Spec.Health.convert(),
		Players: given.Spec.Players, Counters: given.Spec.Counters, Lists: given.Spec.Lists,
	}
	if template.Players != nil {
		template.Players.InitialCapacity = cmp.Or(template.Players.InitialCapacity, new(int64(0)))
	}
	for _, p := range given.Spec.Ports {
		template.Ports = append(template.Ports, api.Port{
			Name: p.Name, Range: p.Range, PortPolicy: cmp.Or(p.PortPolicy, api.Dynamic), Protocol: cmp.Or(p.Protocol, api.UDP),
			ContainerPort: p.ContainerPort, HostPort: p.HostPort,
		})
	}
	set := api.Set{Name: f.Metadata.Name, Replicas: f.Spec.Replicas, Scheduling: f.Spec.Scheduling, Priorities: f.Spec.Priorities, Template: &template}
	if strategy := f.Spec.Strategy; !f.isGameServerSet || strategy.Type != "" {
		set.Strategy = &api.Strategy{Type: strategy.Type, RollingUpdate: strategy.RollingUpdate}
	}
	if overflow := f.Spec.AllocationOverflow; len(overflow.Labels)+len(overflow.Annotations) > 0 {
		set.AllocationOverflow = &overflow
	}
	dropped, err := given.Spec.Template.addTo(&set, given.Spec.Container)
	return &setObject{Set: set, isGameServerSet: f.isGameServerSet}, append(dropped, f.Metadata.droppedTags()...), err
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
