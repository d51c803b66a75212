package sets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func withBuild(build string) string {
	return fmt.Sprintf(`"template":{"build":%q,"ports":[{}]}`, build)
}

func byBuildAndState(s api.Server) string { return s.Build + " " + string(s.State) }

func (f fleet) awaitBuilds(set string, want tally) {
	f.t.Helper()
	eventually(f.t, "the builds in "+set, want, func() tally { return tallyOf(f.servers(set, ""), byBuildAndState) })
}

func (f fleet) awaitRollout(set string, want api.RolloutState) {
	f.t.Helper()
	eventually(f.t, "the rollout of "+set, want, func() api.RolloutState { return f.set(set).Status.Rollout.State })
}

func (f fleet) awaitConditions(want ...api.ConditionReason) {
	f.t.Helper()
	eventually(f.t, "the conditions of lobby", want, func() (reasons []api.ConditionReason) {
		for _, condition := range f.set("lobby").Status.Conditions {
			reasons = append(reasons, condition.Reason)
		}
		return reasons
	})
}

func TestASetRollsToANewTemplateAndBack(t *testing.T) {
	f := serve(t, "a", "b")
	f.warm("lobby", 3, withBuild("1"))
	match := f.claim(`{"sets":["lobby"]}`)
	portdtest.Fails(t, f.try("PUT", "/v1/sets/lobby", `{`+withBuild("2")+`}`), api.ErrConflict, `"strategy":{}`)
	f.refuses(api.ErrConflict, "strategy", "POST", "/v1/sets/lobby/rollback", `{"toRevision":1}`)

	set := f.put("lobby", 3, withBuild("2"), `"stopGrace":"0s","strategy":{},"allocationOverflow":{"labels":{"last":"yes"}}`)
	equal(t, "the answer", fmt.Sprint(set.Revision, set.Status.Rollout.State, set.Strategy.RollingUpdate.MaxSurge, set.Strategy.ProgressDeadline), "2Progressing25% 10m0s")
	f.awaitBuilds("lobby", tally{"1 Allocated": 1, "1 Ready": 2, "2 Starting": 1})
	equal(t, "the labels of the match", f.reread(match).Labels, api.Labels{"last": "yes"})
	f.refuses(api.ErrConflict, "strategy", "PATCH", "/v1/sets/lobby", `{"strategy":null}`)
	f.reportAll(f.servers("lobby", "state=Starting"), `{"state":"Ready"}`)
	f.awaitBuilds("lobby", tally{"1 Allocated": 1, "1 Ready": 1, "2 Ready": 1, "2 Starting": 1})
	f.reportAll(f.servers("lobby", "state=Starting"), `{"state":"Ready"}`)
	f.awaitRollout("lobby", api.RolloutDraining)
	equal(t, "the updated servers", f.set("lobby").Status.UpdatedReplicas, 2)

	f.refuses(api.ErrNotFound, "", "POST", "/v1/sets/lobby/rollback", `{"toRevision":3}`)
	set = must[api.Set](f, "POST", "/v1/sets/lobby/rollback", `{"toRevision":1}`)
	equal(t, "after a rollback", fmt.Sprint(set.Revision, set.PreviousRevision, set.Template.Build), "1 21")
	eventually(t, "the labels of the match then", nil, func() api.Labels { return f.reread(match).Labels })
	revisions := must[api.List[api.Revision]](f, "GET", "/v1/sets/lobby/revisions", "").Items
	equal(t, "the revisions", fmt.Sprint(len(revisions), revisions[1].Revision, revisions[1].Template.Build, revisions[0].CreatedAt.IsZero()), "2 22false")
	first := must[api.List[api.Revision]](f, "GET", "/v1/sets/lobby/revisions?limit=1", "")
	second := must[api.List[api.Revision]](f, "GET", "/v1/sets/lobby/revisions?wait=1ms&after="+first.Version+"&cursor="+first.Next, "")
	equal(t, "the revisions in two pages", append(first.Items, second.Items...), revisions)
	equal(t, "the metric", f.metrics()[`portd_servers_ended_total{reason="Replaced",set="lobby"}`], 2)
}

func TestABuildThatDoesNotStartIsRolledBack(t *testing.T) {
	f := serve(t, "n1")
	f.warm("lobby", 2, withBuild("good"))
	f.put("lobby", 2, withBuild("bad"), `"stopGrace":"0s","strategy":{"progressDeadline":"300ms","autoRollback":true}`)
	eventually(t, "the revision that was given up", 2, func() int { return f.set("lobby").RolledBackFrom })
	f.awaitBuilds("lobby", tally{"good Ready": 2})
	f.awaitRollout("lobby", api.RolloutComplete)
	portdtest.Contains(t, fmt.Sprint(eventsOf(f.set("lobby"))), "Warning RolloutStalled", "Warning RolledBack")
}

func TestAPendingServerSaysWhy(t *testing.T) {
	f := serve(t)
	f.patchNode("small", `{"resources":{"cpu":"1","memory":"1Gi"}}`)
	f.patchNode("off", `{"cordoned":true}`)
	f.put("lobby", 3, `"template":{"ports":[{}],"resources":{"limits":{"cpu":"500m"}}}`)
	f.await("lobby", tally{"Starting": 2, "Pending": 1})
	f.awaitConditions(api.ConditionNoNodeFits)
	pending := f.servers("lobby", "state=Pending")[0]
	equal(t, "the reason", pending.Reason, api.ReasonNoNodeFits)
	portdtest.Contains(t, pending.Message, "1 cordoned")
	equal(t, "what is requested", must[api.Node](f, "GET", "/v1/nodes/small", "").Status.Requested.CPU, "1")

	f.patchNode("down", `{"ready":false}`)
	eventually(t, "whether the server and the set count a later node", true, func() bool {
		return strings.Contains(f.reread(pending).Message, "1 not ready") && strings.Contains(f.set("lobby").Status.Conditions[0].Message, "1 not ready")
	})

	f.patchNode("off", `{"cordoned":false}`)
	f.awaitConditions()
	equal(t, "its reason once it has a node", f.reread(pending).Reason, "")
}
