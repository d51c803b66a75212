package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/portd/portd/api"
)

// isAgones takes a missing apiVersion too, as portd has no kinds of these names.
func isAgones(apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return apiVersion == "" || strings.HasSuffix("."+group, ".agones.dev")
}

// The paths of a game server's spec, in a Fleet and in a GameServer.
const fleetSpecPath, loneSpecPath = "spec.template.spec", "spec"

var (
	fleetPaths      = setPaths("spec.template.metadata", fleetSpecPath)
	gameServerPaths = setPaths("metadata", loneSpecPath)
)

// setPaths takes the paths of a game server's metadata and spec.
func setPaths(metadata, spec string) []renaming {
	pod := spec + ".template.spec"
	return slices.Concat(metadataPaths, []renaming{
		{"stopGrace", pod + ".terminationGracePeriodSeconds"},
		{"template.labels", metadata + ".labels"},
		{"template.annotations", metadata + ".annotations"},
		{"template.image", pod + ".containers[*].image"},
		{"template.env", pod + ".containers[*].env"},
		{"template.resources", pod + ".containers[*].resources"},
		{"template.", spec + "."},
		{"", "spec."},
	})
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

	ImmutableReplicas ignored `json:"immutableReplicas"`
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

// addTo gives a set its template. It returns the paths of the parts that it leaves out.
func (s *gameServerSpec) addTo(set *api.Set, meta *metadata, path string) (dropped []string, _ error) {
	template := api.Template{
		Labels: meta.Labels, Annotations: meta.ownAnnotations(), Health: s.Health.convert(),
		Players: s.Players, Counters: s.Counters, Lists: s.Lists,
	}
	if template.Players != nil {
		template.Players.InitialCapacity = cmp.Or(template.Players.InitialCapacity, new(int64(0)))
	}
	for _, p := range s.Ports {
		template.Ports = append(template.Ports, api.Port{
			Name: p.Name, Range: p.Range, PortPolicy: cmp.Or(p.PortPolicy, api.Dynamic), Protocol: cmp.Or(p.Protocol, api.UDP),
			ContainerPort: p.ContainerPort, HostPort: p.HostPort,
		})
	}
	set.Template = &template
	return s.Template.addTo(set, s.Container, path)
}

func (f *fleet) convert() (object, []string, error) {
	given := f.Spec.Template
	if given == nil {
		return nil, nil, api.Invalidf("spec.template", "is required")
	}
	set := api.Set{
		Name: f.Metadata.name(), Namespace: f.Metadata.Namespace, Labels: f.Metadata.Labels, Annotations: f.Metadata.ownAnnotations(),
		Replicas: f.Spec.Replicas, Scheduling: f.Spec.Scheduling, Priorities: f.Spec.Priorities,
	}
	if strategy := f.Spec.Strategy; !f.isGameServerSet || strategy.Type != "" {
		set.Strategy = &api.Strategy{Type: strategy.Type, RollingUpdate: strategy.RollingUpdate}
	}
	if overflow := f.Spec.AllocationOverflow; len(overflow.Labels)+len(overflow.Annotations) > 0 {
		set.AllocationOverflow = &overflow
	}
	dropped, err := given.Spec.addTo(&set, &given.Metadata, fleetSpecPath)
	return &setObject{Set: set, lacksStrategyField: f.isGameServerSet}, dropped, err
}

// gameServer is one that no Fleet or GameServerSet owns. It becomes a set of one.
type gameServer struct {
	resource
	Spec gameServerSpec `json:"spec"`
}

func (g *gameServer) convert() (object, []string, error) {
	// One that was read back from a cluster has the numbers that Agones picked for it.
	for i := range g.Spec.Ports {
		switch p := &g.Spec.Ports[i]; {
		case strings.EqualFold(string(p.PortPolicy), string(api.Dynamic)):
			p.HostPort = 0
		case strings.EqualFold(string(p.PortPolicy), string(api.Passthrough)) && p.ContainerPort == p.HostPort:
			p.HostPort, p.ContainerPort = 0, 0
		}
	}
	set := api.Set{Name: g.Metadata.name(), Namespace: g.Metadata.Namespace, Replicas: new(1)}
	dropped, err := g.Spec.addTo(&set, &g.Metadata, loneSpecPath)
	return &setObject{Set: set, lacksStrategyField: true, isLoneServer: true}, dropped, err
}

var fleetAutoscalerPaths = []renaming{{"namespace", "metadata.namespace"}, {"name", "spec.fleetName"}, {"", "spec."}}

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
	autoscaler := api.Autoscaler{Name: a.Spec.FleetName, Namespace: a.Metadata.Namespace, Policy: a.Spec.Policy, Sync: sync}
	return &autoscalerObject{autoscaler}, a.Metadata.droppedTags(), nil
}
