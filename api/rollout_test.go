package api_test

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
)

func TestStrategyBecomesCanonical(t *testing.T) {
	quarter, deadline := new(percentOf(25)), api.Duration(10*time.Minute)
	rolling := func(surge, unavailable *api.IntOrPercent) api.Strategy {
		return api.Strategy{Type: api.RollingUpdate, RollingUpdate: &api.RollingLimits{MaxSurge: surge, MaxUnavailable: unavailable}, ProgressDeadline: deadline}
	}
	for given, want := range map[string]api.Strategy{
		``:                               rolling(quarter, quarter),
		`"rollingUpdate":{"maxSurge":0}`: rolling(&api.IntOrPercent{}, quarter),
		`"type":"rollingupdate","rollingUpdate":{"maxSurge":"200%","maxUnavailable":3}`: rolling(new(percentOf(200)), &api.IntOrPercent{Value: 3}),
		`"type":"recreate","rollingUpdate":{"maxSurge":1},"autoRollback":true`:          {Type: api.Recreate, ProgressDeadline: deadline, AutoRollback: true},
	} {
		set := fromJSON[api.Set](t, `"name":"a","revision":3,"previousRevision":2,"rolledBackFrom":4,"strategy":{`+given+`}`)
		checkFault(t, set.Normalize(), "")
		same(t, *set.Strategy, want)
		same(t, []int{set.Revision, set.PreviousRevision, set.RolledBackFrom}, []int{0, 0, 0})
	}
}

func TestRulesOfRolloutsAndTimers(t *testing.T) {
	set := func(fields string) *api.Set { return fromJSON[api.Set](t, `"name":"a",`+fields) }
	limits := func(fields string) *api.Set { return set(`"strategy":{"rollingUpdate":{` + fields + `}}`) }
	faults{
		{"strategy.type", set(`"strategy":{"type":"BlueGreen"}`)},
		{"strategy.progressDeadline", set(`"strategy":{"progressDeadline":"-1s"}`)},
		{"", limits(`"maxSurge":0,"maxUnavailable":"100%"`)},
		{"strategy.rollingUpdate.maxSurge", limits(`"maxSurge":0,"maxUnavailable":0`)},
		{"strategy.rollingUpdate.maxSurge", limits(`"maxSurge":"0%","maxUnavailable":0`)},
		{"strategy.rollingUpdate.maxSurge", limits(`"maxSurge":-1`)},
		{"strategy.rollingUpdate.maxSurge", limits(`"maxSurge":"-1%"`)},
		{"strategy.rollingUpdate.maxSurge", limits(`"maxSurge":"9223372036854775807%"`)},
		{"strategy.rollingUpdate.maxUnavailable", limits(`"maxUnavailable":"101%"`)},
		{"strategy.rollingUpdate.maxUnavailable", limits(`"maxUnavailable":2147483648`)},
		{"allocationOverflow.labels", set(`"allocationOverflow":{"labels":{"a=b":""}}`)},
		{"allocationOverflow.annotations", set(`"allocationOverflow":{"annotations":{"":""}}`)},
		{"claims.confirmWithin", set(`"claims":{"confirmWithin":"-1s"}`)},
		{"claims.maxDuration", set(`"claims":{"maxDuration":"100000h"}`)},
		{"lostAfter", set(`"lostAfter":"-1s"`)},
		{"namespace", set(`"namespace":"a b"`)},
		{"labels", set(`"labels":{"a=b":"c"}`)},
		{"annotations", set(`"annotations":{"":"c"}`)},
		{"", set(`"stopDelay":"0s"`)},
		{"stopDelay", set(`"stopDelay":"-1s"`)},
	}.check(t)
}
