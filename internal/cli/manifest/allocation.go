package manifest

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/portd/portd/api"
)

const allocationKind = "GameServerAllocation"

func (h header) isAllocation() bool {
	return strings.EqualFold(h.kind, allocationKind) && isAgones(h.apiVersion)
}

type gameServerAllocation struct {
	resource
	Spec struct {
		Selectors []allocationSelector `json:"selectors"`
		// Preferred and Required are deprecated, and count only without Selectors.
		Preferred  []allocationSelector         `json:"preferred"`
		Required   allocationSelector           `json:"required"`
		Scheduling api.Scheduling               `json:"scheduling"`
		Priorities []api.Priority               `json:"priorities"`
		Metadata   api.Metadata                 `json:"metadata"`
		Counters   map[string]api.CounterChange `json:"counters"`
		Lists      map[string]api.ListChange    `json:"lists"`

		MultiClusterSetting unused `json:"multiClusterSetting"`
	} `json:"spec"`
}

type allocationSelector struct {
	api.Selector
	Players struct {
		MinAvailable int64  `json:"minAvailable"`
		MaxAvailable unused `json:"maxAvailable"`
	} `json:"players"`
}

// convert returns the claim, without sets, and the paths of its fields in the document.
func (a *gameServerAllocation) convert() (claim api.ClaimRequest, paths []renaming, _ error) {
	spec := &a.Spec
	claim = api.ClaimRequest{
		Scheduling: spec.Scheduling, Priorities: spec.Priorities,
		Labels: spec.Metadata.Labels, Annotations: spec.Metadata.Annotations, Counters: spec.Counters, Lists: spec.Lists,
	}
	selectors := spec.Selectors
	if len(selectors) == 0 {
		selectors = append(slices.Clip(spec.Preferred), spec.Required)
		paths = []renaming{{fmt.Sprintf("selectors[%d]", len(spec.Preferred)), "spec.required"}, {"selectors", "spec.preferred"}}
	}
	paths = append(paths, renaming{"labels", "spec.metadata.labels"}, renaming{"annotations", "spec.metadata.annotations"}, renaming{"", "spec."})
	for i, selector := range selectors {
		// To drop this condition would give players a server that has no room for them.
		if selector.Players.MinAvailable != 0 {
			return claim, paths, api.Invalidf(fmt.Sprintf("selectors[%d].players", i), "is a condition that portd does not have; keep the players in a list or a counter, and select by that")
		}
		claim.Selectors = append(claim.Selectors, selector.Selector)
	}
	// A claim is valid only with a set, and the caller has yet to find those.
	claim.Sets = []string{"any"}
	err := claim.Normalize()
	claim.Sets = nil
	return claim, paths, err
}

// Allocation is a GameServerAllocation of Agones.
type Allocation struct {
	// Claim is normalized, and has at least one selector, but no sets.
	Claim api.ClaimRequest
	// Warning names the parts that portd has no use for, or is "".
	Warning string
}

// ReadAllocation reads the one GameServerAllocation of a file, and passes over its other documents.
func ReadAllocation(file string, content io.Reader) (Allocation, error) {
	var found *Allocation
	err := readObjects(file, content, func(h header, written fields, at origin) error {
		if !h.isAllocation() {
			return nil
		}
		if found != nil {
			return at.wrap(errors.New("this is a second " + allocationKind + ", but a claim takes one server; give each a file of its own"))
		}
		found = new(Allocation)
		if err := found.read(written); err != nil {
			return at.wrap(err)
		}
		return nil
	})
	switch {
	case err != nil:
		return Allocation{}, err
	case found == nil:
		return Allocation{}, fmt.Errorf("%s has no %s; for other kinds, use portd apply", file, allocationKind)
	default:
		return *found, nil
	}
}

func (a *Allocation) read(written fields) error {
	var given gameServerAllocation
	d := decoder{foreign: true}
	if err := d.decodeStruct(written, reflect.ValueOf(&given).Elem(), ""); err != nil {
		return err
	}
	if len(d.unused) > 0 {
		a.Warning = leftOutHeading + " " + strings.Join(d.unused, ", ")
	}
	claim, paths, err := given.convert()
	a.Claim = claim
	return source{paths: paths}.asWritten(err)
}
