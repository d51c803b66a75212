package serverset

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func rolling(surge, unavailable string) string {
	return fmt.Sprintf(`"strategy":{"rollingUpdate":{"maxSurge":%s,"maxUnavailable":%s}}`, surge, unavailable)
}

func TestOnePassOfARollout(t *testing.T) {
	quarters := rolling(`"25%"`, `"25%"`)
	for _, row := range []struct {
		replicas          int
		strategy, servers string
		stop, add         int
	}{
		{100, quarters, "100 outdated Ready", 25, 50},
		{10, rolling("1", "0"), "10 outdated Ready", 0, 1},
		{10, rolling("1", "0"), "10 outdated Ready, Ready", 1, 1},
		{10, rolling("0", "2"), "10 outdated Ready", 2, 2},
		{5, quarters, "2 outdated Allocated, 3 outdated Ready", 0, 2},
		{100, quarters, "90 outdated Allocated, 10 outdated Ready", 2, 10},
		{4, quarters, "4 outdated Allocated", 0, 0},
		{4, rolling("1", "0"), "2 outdated Ready, 2 outdated Starting", 2, 3},
		{10, `"strategy":{"type":"Recreate"}`, "outdated Allocated, 9 outdated Ready", 9, 9},

		{3, rolling("0", `"25%"`), "3 outdated Ready", 1, 1},
		{2, rolling("1", "0"), "outdated Ready, 2 Ready, 2 Starting", 3, 0},
		{4, rolling("1", "0"), "4 outdated Ready, Unhealthy", 1, 1},
		{0, quarters, "3 outdated Ready, Starting", 4, 0},
		{100, quarters + `,"limits":{"maxDelete":5,"maxCreate":40}`, "100 outdated Ready", 5, 30},
		{100, quarters + `,"limits":{"maxInFlight":10}`, "100 outdated Ready, 4 Starting", 25, 6},
	} {
		t.Run(fmt.Sprint(row.replicas, row.strategy, row.servers), func(t *testing.T) {
			r := newRig(t, fmt.Sprintf(`"replicas":%d,%s`, row.replicas, row.strategy))
			r.release("2")
			r.addAll(row.servers)
			r.flush()
			protectedBefore := r.set.count[protected]
			added, stopped := r.onePass()
			portdtest.Equal(t, "stopped and added", []int{len(stopped), added}, []int{row.stop, row.add})
			portdtest.Equal(t, "protected servers", r.set.count[protected], protectedBefore)
		})
	}
}

func TestARolloutWithoutRoomForItsSurgeStopsOneServer(t *testing.T) {
	r := newRig(t, `"replicas":3,"strategy":{}`)
	r.addAll("3 Ready")
	r.release("2")
	r.settle()
	portdtest.Equal(t, "before it is known that nothing fits", r.states(), "Ready Ready Ready")
	r.spareAfter(ownedBy(serverOf(r.set.want().IDs[0]).Server, "virtual", 1))
	r.settle()
	portdtest.Equal(t, "after that", r.states(), "Shutdown:Replaced Ready Ready")
	portdtest.Equal(t, "the conditions", r.conditions(), []api.ConditionReason{api.ConditionNoNodeFits})
}

func (r *rig) rolloutState() api.RolloutState { return r.set.answer().Status.Rollout.State }

// startAll places the Pending servers, and makes them Ready.
func (r *rig) startAll() {
	for _, name := range r.place("n1") {
		r.report(name, `{"state":"Ready"}`)
	}
	r.settle()
}

func TestTheStatesOfARollout(t *testing.T) {
	r := newRig(t, `"replicas":3,"strategy":{"rollingUpdate":{"maxSurge":1,"maxUnavailable":0},"progressDeadline":"1m"}`)
	r.addAll("Allocated, 2 Ready")
	portdtest.Equal(t, "at first", r.rolloutState(), api.RolloutComplete)
	portdtest.Equal(t, "in the answer to the change", r.release("2").Status.Rollout.State, api.RolloutProgressing)
	r.wait(59 * time.Second)
	r.startAll()
	r.failOver()
	r.wait(59 * time.Second)
	portdtest.Equal(t, "within the deadline of the last Ready server", r.rolloutState(), api.RolloutProgressing)
	r.wait(time.Second)
	portdtest.Equal(t, "after it", r.rolloutState(), api.RolloutStalled)
	portdtest.Equal(t, "the conditions", r.conditions(), []api.ConditionReason{api.ConditionRolloutStalled})
	_, err := r.tryPut(`"replicas":3`)
	portdtest.Fails(t, err, api.ErrConflict)

	r.startAll()
	portdtest.Equal(t, "with only a match left", r.rolloutState(), api.RolloutDraining)
	portdtest.Equal(t, "the conditions then", r.conditions(), nil)
	portdtest.Equal(t, "the updated servers", r.set.answer().Status.UpdatedReplicas, 2)
	portdtest.Equal(t, "the others", r.set.answer().Status.OtherRevisions,
		[]api.RevisionStatus{{Revision: 1, Build: r.set.servers["s00"].Build, States: map[api.ServerState]int{api.ServerAllocated: 1}}})

	r.report("s00", fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, r.set.servers["s00"].Version))
	r.settle()
	portdtest.Equal(t, "the revision that a claim takes first", portdtest.Must(r.tryClaim(""))(t).Revision, 2)
	r.startAll()
	portdtest.Equal(t, "the old servers", r.states(), "Shutdown:Replaced Shutdown:Replaced Shutdown:Replaced")
	portdtest.Equal(t, "in the end", r.rolloutState(), api.RolloutComplete)
	portdtest.Equal(t, "the timers that are left", len(r.set.timers), 0)
}

func TestAStalledRolloutRollsBackOnce(t *testing.T) {
	r := newRig(t, `"replicas":2,"strategy":{"type":"Recreate","progressDeadline":"1m","autoRollback":true}`)
	r.addAll("2 Ready")
	r.release("bad")
	r.wait(30 * time.Second)
	r.release("worse")
	r.wait(time.Minute)
	set := r.set.answer()
	portdtest.Equal(t, "the revision, and where it came from", []int{set.Revision, set.RolledBackFrom, set.Status.Rollout.RolledBackFrom}, []int{1, 3, 3})
	portdtest.Equal(t, "the events", []bool{r.hasEvent("RolloutStalled"), r.hasEvent("RolledBack")}, []bool{true, true})

	r.failOver()
	r.wait(time.Minute)
	portdtest.Equal(t, "the state when that stalls too", r.rolloutState(), api.RolloutStalled)
	portdtest.Equal(t, "its revision", r.set.Revision, 1)
	portdtest.Equal(t, "rolledBackFrom after the next change", r.release("fixed").RolledBackFrom, 0)
}

func TestRevisionsAreNumberedAndKept(t *testing.T) {
	r := newRig(t, `"replicas":1,"strategy":{}`)
	r.addAll("Allocated")
	kept := func() (numbers []int) {
		r.settle()
		for _, revision := range listRevisions(r.log.View(), "lobby") {
			numbers = append(numbers, revision.Revision)
		}
		return numbers
	}
	for build := 2; build <= 13; build++ {
		portdtest.Equal(t, "the number of a new template", r.release(fmt.Sprint(build)).Revision, build)
	}
	portdtest.Equal(t, "the last ten, and the server's", kept(), []int{1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13})
	r.failOver()
	portdtest.Equal(t, "the number of a kept template", r.release("5").Revision, 5)
	portdtest.Equal(t, "the number of one that was dropped", r.release("2").Revision, 14)
	portdtest.Equal(t, "an undo", portdtest.Must(r.rollback(rollbackRequest{Set: "lobby"}))(t).Template.Build, "5")
	_, err := r.rollback(rollbackRequest{"lobby", 3})
	portdtest.Fails(t, err, api.ErrNotFound)

	r.drop(r.set.servers["s00"].Lease)
	portdtest.Equal(t, "once the server has gone", kept(), []int{5, 6, 7, 8, 9, 10, 11, 12, 13, 14})
	portdtest.Must(r.tryPut(`"replicas":0`))(t)
	_, err = r.rollback(rollbackRequest{"lobby", 6})
	portdtest.Fails(t, err, api.ErrConflict)
	_, err = r.tryPut(`"template":{"build":"x"}`)
	portdtest.Fails(t, err, api.ErrConflict)
}

func TestTheLastGoodRevisionIsKeptOnlyForAnAutomaticRollback(t *testing.T) {
	for autoRollback, want := range map[bool]int{true: 1, false: 13} {
		r := newRig(t, fmt.Sprintf(`"replicas":1,"strategy":{"autoRollback":%v}`, autoRollback))
		for build := 2; build <= 13; build++ {
			r.release(fmt.Sprint(build))
		}
		portdtest.Must(r.tryPut(`"strategy":{"autoRollback":true}`))(t)
		r.wait(10 * time.Minute)
		portdtest.Equal(t, "the revision after a stall", r.set.Revision, want)
	}
}

// For any limits, claims and failures: a pass adds no candidate beyond W + S, takes no Ready server
// below W − U, and stops no protected one. Once new servers start, the rollout ends.
func TestRolloutsKeepTheirLimitsAndEnd(t *testing.T) {
	for seed := range uint64(80) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			replicas := 1 + random.IntN(16)
			surge, unavailable := randomLimit(random, 0), randomLimit(random, 0)
			if surge.Value == 0 {
				unavailable = randomLimit(random, 1)
			}
			r := newRig(t, fmt.Sprintf(`"replicas":%d,"limits":{"maxCreate":%d,"maxDelete":%d,"maxInFlight":%d},%s`,
				replicas, 1+random.IntN(8), 1+random.IntN(8), 1+random.IntN(20), rolling(limitJSON(surge), limitJSON(unavailable))))
			for range replicas {
				r.add(fmt.Sprint("n", random.IntN(3)), api.ServerReady)
			}
			r.release("2")
			for range 60 {
				r.disturb(random)
				r.checkedPass(surge, unavailable)
			}
			for step := 0; r.set.count.old() > 0 || r.set.count[ready]+r.set.count[protected] < replicas; step++ {
				if step == 200 {
					t.Fatalf("the rollout does not end: %v", r.set.count)
				}
				r.place("n0")
				for _, s := range r.set.withRole(starting, starting) {
					r.report(s.Name, `{"state":"Ready"}`)
				}
				r.checkedPass(surge, unavailable)
			}
			r.settle()
			if state := r.rolloutState(); state != api.RolloutComplete && state != api.RolloutDraining {
				t.Errorf("in the end the rollout is %s", state)
			}
		})
	}
}

func randomLimit(random *rand.Rand, least int64) api.IntOrPercent {
	if random.IntN(2) == 0 {
		return api.IntOrPercent{Value: least + random.Int64N(4)}
	}
	return api.IntOrPercent{Value: least + 10*random.Int64N(6), Percent: true}
}

func limitJSON(limit api.IntOrPercent) string {
	text, _ := limit.MarshalJSON()
	return string(text)
}

// disturb does one of the things that can happen to a set during a rollout.
func (r *rig) disturb(random *rand.Rand) {
	names := slices.Sorted(maps.Keys(r.set.servers))
	slices.SortStableFunc(names, func(a, b string) int { return int(r.set.servers[a].versionNumber() - r.set.servers[b].versionNumber()) })
	dice := random.IntN(20)
	switch {
	case dice == 0:
		r.release(fmt.Sprint(2 + random.IntN(3)))
	case dice == 1:
		r.failOver()
	case dice < 5:
		r.claimed("")
	case dice < 9 || len(names) == 0:
		r.place(fmt.Sprint("n", random.IntN(3)))
	default:
		switch s := r.set.servers[names[random.IntN(len(names))]]; {
		case s.State == api.ServerShutdown:
			r.drop(s.Lease)
		case s.State == api.ServerPending || s.State.Ended():
		case dice < 12:
			r.report(s.Name, `{"state":"Unhealthy"}`)
		default:
			r.report(s.Name, fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, s.Version))
		}
	}
}

// checkedPass counts the servers by their states alone, and computes the limits for itself.
func (r *rig) checkedPass(surge, unavailable api.IntOrPercent) {
	r.t.Helper()
	count := func() (inUse, candidates, isReady int) {
		for _, s := range r.set.servers {
			switch {
			case s.State.Protected():
				inUse++
			case s.State == api.ServerReady:
				candidates, isReady = candidates+1, isReady+1
			case !s.State.Ended():
				candidates++
			}
		}
		return inUse, candidates, isReady
	}
	protectedBefore, _, readyBefore := count()
	replicas := *r.set.Replicas
	w, s, u := max(0, replicas-protectedBefore), int(surge.Value), int(unavailable.Value)
	if surge.Percent {
		s = (s*replicas + 99) / 100
	}
	if unavailable.Percent {
		u = u * w / 100
	}
	if u == 0 && s == 0 {
		u = 1
	}

	r.set.hasLoads = true
	added, _ := r.onePass()
	r.flush()
	switch protectedAfter, candidates, readyAfter := count(); {
	case protectedAfter != protectedBefore:
		r.t.Fatalf("%d protected servers became %d", protectedBefore, protectedAfter)
	case added > 0 && candidates > w+s:
		r.t.Fatalf("it added %d, and so has %d candidates, with W = %d and S = %d", added, candidates, w, s)
	case readyAfter < min(readyBefore, w-u):
		r.t.Fatalf("%d Ready servers became %d, with W = %d and U = %d", readyBefore, readyAfter, w, u)
	}
}
