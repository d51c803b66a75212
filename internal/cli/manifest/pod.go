package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

// podTemplate is the pod of a game server. portd runs no pod, but takes from it what to run.
type podTemplate struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		partial
		Containers                    []container `json:"containers"`
		TerminationGracePeriodSeconds *int        `json:"terminationGracePeriodSeconds"`
	} `json:"spec"`
}

type container struct {
	partial
	Name      string     `json:"name"`
	Image     string     `json:"image"`
	Env       []variable `json:"env"`
	Resources struct {
		partial
		Requests containerResources `json:"requests"`
		Limits   containerResources `json:"limits"`
	} `json:"resources"`
}

type containerResources struct {
	partial
	api.Resources
}

type variable struct {
	Name      string   `json:"name"`
	Value     string   `json:"value"`
	ValueFrom *ignored `json:"valueFrom"`
}

// maxGraceSeconds keeps a grace period from overflowing. The set has a lower limit of its own.
const maxGraceSeconds = 1 << 32

// addTo gives a set what the pod says of the named container, or else of its first.
// It returns the paths of the parts that it leaves out. specPath is that of the game server's spec.
func (p *podTemplate) addTo(set *api.Set, name, specPath string) (dropped []string, _ error) {
	for _, path := range p.Metadata.droppedTags() {
		dropped = append(dropped, specPath+".template."+path)
	}
	if seconds := p.Spec.TerminationGracePeriodSeconds; seconds != nil {
		set.StopGrace = new(api.Duration(time.Duration(min(max(*seconds, -1), maxGraceSeconds)) * time.Second))
	}
	containers := p.Spec.Containers
	// Agones takes a pod's only container, whatever the name.
	game := slices.IndexFunc(containers, func(c container) bool { return name == "" || len(containers) == 1 || c.Name == name })
	if game < 0 && len(containers) > 0 {
		return nil, api.Invalidf(specPath+".container", "%.256q is not the name of one of the pod's containers", name)
	}
	for i, c := range containers {
		path := fmt.Sprintf("%s.template.spec.containers[%d]", specPath, i)
		if i != game {
			dropped = append(dropped, path)
			continue
		}
		t := set.Template
		t.Image, t.Build = c.Image, BuildOf(c.Image)
		t.Resources = api.ResourceRequirements{Requests: c.Resources.Requests.Resources, Limits: c.Resources.Limits.Resources}
		if t.Image != "" && t.Build == "" {
			dropped = append(dropped, path+".image's tag (it is no valid build)")
		}
		var unknown []string
		t.Env, unknown = literalEnv(c.Env)
		for _, name := range unknown {
			dropped = append(dropped, path+".env."+name)
		}
	}
	return dropped, nil
}

// digestDigits is how much of an image's digest serves as its build.
const digestDigits = 12

// BuildOf returns the build that goes with an image: its tag, or else the start of its digest,
// or else "latest". It returns "" if that is not a valid build, or there is no image.
func BuildOf(image string) string {
	name, digest, _ := strings.Cut(image, "@")
	// A colon before the last slash is that of a registry's port.
	_, build, isTagged := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	switch {
	case isTagged || image == "":
	case digest != "":
		_, digits, _ := strings.Cut(digest, ":")
		build = digits[:min(len(digits), digestDigits)]
	default:
		build = "latest"
	}
	if !api.IsBuild(build) {
		return ""
	}
	return build
}

// reference matches what Kubernetes replaces in a variable's value: $(NAME), and $$ for a dollar sign.
var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// maxExpandedBytes ends the expansion of references, which can double a value with each
// variable. It is more than a template's env may hold, so such a value is then refused.
const maxExpandedBytes = 128 << 10

// literalEnv returns the variables as the container would have had them. It leaves out those
// that need a value from Kubernetes, such as a secret's, and returns their names.
func literalEnv(variables []variable) (env map[string]string, unknown []string) {
	env = map[string]string{}
	isUnknown := map[string]bool{}
	expanded := 0
	for _, v := range variables {
		needsKubernetes := v.ValueFrom != nil
		value := reference.ReplaceAllStringFunc(v.Value, func(match string) string {
			if match == "$$" {
				return "$"
			}
			name := match[len("$(") : len(match)-1]
			needsKubernetes = needsKubernetes || isUnknown[name]
			earlier, isDefined := env[name]
			if !isDefined || expanded > maxExpandedBytes {
				return match
			}
			expanded += len(earlier)
			return earlier
		})
		env[v.Name], isUnknown[v.Name] = value, needsKubernetes
		if needsKubernetes {
			delete(env, v.Name)
			unknown = append(unknown, v.Name)
		}
	}
	return env, unknown
}
