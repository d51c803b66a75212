package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
)

// resource is what every object of Kubernetes has, besides its header and spec.
type resource struct {
	Metadata metadata `json:"metadata"`
	Status   ignored  `json:"status"`
}

type metadata struct {
	Name         string            `json:"name"`
	GenerateName string            `json:"generateName"`
	Namespace    string            `json:"namespace"`
	Labels       api.Labels        `json:"labels"`
	Annotations  map[string]string `json:"annotations"`

	ClusterName                ignored `json:"clusterName"`
	CreationTimestamp          ignored `json:"creationTimestamp"`
	DeletionGracePeriodSeconds ignored `json:"deletionGracePeriodSeconds"`
	DeletionTimestamp          ignored `json:"deletionTimestamp"`
	Finalizers                 ignored `json:"finalizers"`
	Generation                 ignored `json:"generation"`
	ManagedFields              ignored `json:"managedFields"`
	OwnerReferences            ignored `json:"ownerReferences"`
	ResourceVersion            ignored `json:"resourceVersion"`
	SelfLink                   ignored `json:"selfLink"`
	UID                        ignored `json:"uid"`
}

// name stands in for the one that Kubernetes would generate.
func (m *metadata) name() string { return cmp.Or(m.Name, strings.TrimSuffix(m.GenerateName, "-")) }

// ownAnnotations returns the user's annotations, without those that kubectl and Agones add.
func (m *metadata) ownAnnotations() map[string]string {
	own := maps.Clone(m.Annotations)
	delete(own, "kubectl.kubernetes.io/last-applied-configuration")
	delete(own, "agones.dev/sdk-version")
	delete(own, "agones.dev/ready-container-id")
	delete(own, "agones.dev/last-allocated")
	return own
}

// droppedTags names what a kind without labels and annotations loses.
func (m *metadata) droppedTags() (paths []string) {
	if len(m.Labels) > 0 {
		paths = append(paths, "metadata.labels")
	}
	if len(m.ownAnnotations()) > 0 {
		paths = append(paths, "metadata.annotations")
	}
	return paths
}

const (
	selectorPath = "spec.selector"
	// sourceRangesAnnotation is an alternative to loadBalancerSourceRanges. Ignoring it would
	// open the balancer to everyone.
	sourceRangesAnnotation = "service.beta.kubernetes.io/load-balancer-source-ranges"
)

// metadataPaths has "name" for the namespace too, which starts with it.
var metadataPaths = []renaming{{"name", "metadata.name"}, {"labels", "metadata.labels"}, {"annotations", "metadata.annotations"}}

var servicePaths = slices.Concat(metadataPaths, []renaming{{"", "spec."}})

type kubernetesService struct {
	resource
	Spec struct {
		Type  api.ServiceType `json:"type"`
		Ports []struct {
			api.ServicePort
			AppProtocol unused `json:"appProtocol"`
		} `json:"ports"`
		ExternalTrafficPolicy    api.TrafficPolicy `json:"externalTrafficPolicy"`
		HealthCheckNodePort      int               `json:"healthCheckNodePort"`
		LoadBalancerClass        string            `json:"loadBalancerClass"`
		LoadBalancerIP           string            `json:"loadBalancerIP"`
		LoadBalancerSourceRanges []string          `json:"loadBalancerSourceRanges"`
		ExternalIPs              []string          `json:"externalIPs"`
		SessionAffinity          api.Affinity      `json:"sessionAffinity"`

		AllocateLoadBalancerNodePorts unused `json:"allocateLoadBalancerNodePorts"`
		ClusterIP                     unused `json:"clusterIP"`
		ClusterIPs                    unused `json:"clusterIPs"`
		ExternalName                  unused `json:"externalName"`
		InternalTrafficPolicy         unused `json:"internalTrafficPolicy"`
		IPFamilies                    unused `json:"ipFamilies"`
		IPFamily                      unused `json:"ipFamily"`
		IPFamilyPolicy                unused `json:"ipFamilyPolicy"`
		PublishNotReadyAddresses      unused `json:"publishNotReadyAddresses"`
		Selector                      unused `json:"selector"`
		SessionAffinityConfig         unused `json:"sessionAffinityConfig"`
		TopologyKeys                  unused `json:"topologyKeys"`
		TrafficDistribution           unused `json:"trafficDistribution"`
	} `json:"spec"`
}

func (k *kubernetesService) convert() (object, []string, error) {
	spec := &k.Spec
	s := api.Service{
		Name: k.Metadata.name(), Namespace: k.Metadata.Namespace, Labels: k.Metadata.Labels, Annotations: k.Metadata.ownAnnotations(),
		Type: cmp.Or(spec.Type, api.ClusterIP), ExternalTrafficPolicy: spec.ExternalTrafficPolicy, HealthCheckNodePort: spec.HealthCheckNodePort,
		LoadBalancerClass: spec.LoadBalancerClass, LoadBalancerIP: spec.LoadBalancerIP, LoadBalancerSourceRanges: spec.LoadBalancerSourceRanges,
		ExternalIPs: spec.ExternalIPs, SessionAffinity: spec.SessionAffinity,
	}
	for _, p := range spec.Ports {
		p.TargetPort = cmp.Or(p.TargetPort, api.TargetPort{Number: p.Port})
		s.Ports = append(s.Ports, p.ServicePort)
	}
	if ranges := strings.TrimSpace(s.Annotations[sourceRangesAnnotation]); ranges != "" && len(s.LoadBalancerSourceRanges) == 0 {
		s.LoadBalancerSourceRanges = strings.Split(ranges, ",")
	}
	return &serviceObject{s}, nil, nil
}

// selectorNote says what takes the place of the pods that a service selected.
func selectorNote(s *api.Service) string {
	if s.Type == api.ClusterIP {
		return fmt.Sprintf("service/%s selects no pods, and as a ClusterIP holds and forwards nothing: make it a NodePort, and your workload must listen on its nodePort on every node.", s.Name)
	}
	return fmt.Sprintf("service/%s selects no pods: your workload must listen on its nodePort on every node, not on the targetPort; or give it a set.", s.Name)
}
