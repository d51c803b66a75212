package service

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func available(spans ...api.Span) raftfsm.Availability { return raftfsm.Availability{Free: spans} }

func TestPicksAreFreeOnEveryShardAndGoRoundTheRange(t *testing.T) {
	shards := []raftfsm.Availability{available(api.Span{First: 65530, Last: 65535}), available(api.Span{First: 1, Last: 65531}, api.Span{First: 65535, Last: 65535})}
	request := api.Service{Type: api.NodePort, Ports: []api.ServicePort{{Port: 80}}}
	var p picker
	for _, want := range []int{65530, 65531, 65535, 65530} {
		portdtest.Equal(t, "the pick", portdtest.Must(p.fill(request, shards))(t).Ports[0].NodePort, want)
	}
}

func TestTheLowestNumbersOfALargeRangeArePickedLast(t *testing.T) {
	for _, row := range []struct {
		numbers, free api.PortList
		want          []int
	}{
		{api.PortList{{First: 1001, Last: 1999}}, api.PortList{{First: 1001, Last: 1999}}, []int{1001, 1002}},
		{api.PortList{{First: 1001, Last: 2000}}, api.PortList{{First: 1001, Last: 2000}}, []int{1129, 1130}},
		{api.PortList{{First: 1, Last: 100}, {First: 5001, Last: 6000}}, api.PortList{{First: 1, Last: 100}, {First: 5001, Last: 6000}}, []int{5029, 5030}},
		{api.PortList{{First: 1, Last: 128}, {First: 5001, Last: 6000}}, api.PortList{{First: 1, Last: 128}, {First: 5001, Last: 6000}}, []int{5001, 5002}},
		{api.PortList{{First: 1001, Last: 2000}}, api.PortList{{First: 1127, Last: 1129}}, []int{1129, 1127}},
	} {
		request := api.Service{Type: api.NodePort, Ports: []api.ServicePort{{Port: 80}, {Port: 81}}}
		filled := portdtest.Must(new(picker).fill(request, []raftfsm.Availability{{Range: row.numbers, Free: row.free}}))(t)
		portdtest.Equal(t, "the picks", []int{filled.Ports[0].NodePort, filled.Ports[1].NodePort}, row.want)
	}
}

func TestPicksFillEachOpenSlot(t *testing.T) {
	request := api.Service{Type: api.LoadBalancer, ExternalTrafficPolicy: api.TrafficLocal, Ports: []api.ServicePort{
		{Port: 53, Protocol: api.TCP}, {Port: 80, NodePort: 10}, {Port: 443}, {Port: 53, Protocol: api.UDP},
	}}
	filled := portdtest.Must(new(picker).fill(request, []raftfsm.Availability{available(api.Span{First: 10, Last: 13})}))(t)
	var got []int
	for _, slot := range slotsOf(&filled) {
		got = append(got, *slot.number)
	}
	portdtest.Equal(t, "the numbers", got, []int{11, 10, 12, 11, 13})

	_, err := new(picker).fill(request, []raftfsm.Availability{available(api.Span{First: 10, Last: 12})})
	portdtest.Fails(t, err, api.ErrRangeExhausted, `"services"`)
	portdtest.Equal(t, "the field", api.AsError(err).Field, "healthCheckNodePort")
	_, err = new(picker).fill(request, []raftfsm.Availability{{Invalid: api.Invalidf("range", "is unknown")}})
	portdtest.Fails(t, err, api.ErrInvalid, "ports[0].nodePort", "PUT /v1/ranges/services")
}

func TestMismatches(t *testing.T) {
	services := map[string]object.Stored[record]{}
	for name, number := range map[string]int{"right": 1, "missing": 2, "more": 3, "none": 0, "released": 0} {
		services[name] = object.Stored[record]{Name: name, Version: 1, Value: record{Spec: api.Service{Ports: []api.ServicePort{{NodePort: number}}}}}
	}
	portdtest.Equal(t, "the names", mismatches(services, []listing{
		{Reservations: map[string][]uint16{"service/right": {1}, "service/missing": {2}, "service/more": {3}, "service/orphan": {9}}},
		{Reservations: map[string][]uint16{"service/right": {1}, "service/more": {3, 4}, "service/released": {5}}},
	}), []string{"missing", "more", "orphan", "released"})
}

func TestFrontendChanges(t *testing.T) {
	services := map[string]object.Stored[record]{}
	for name, spec := range map[string]api.Service{
		"right": {Type: api.LoadBalancer, Set: "a"}, "missing": {Type: api.LoadBalancer, Set: "a"}, "moved": {Type: api.LoadBalancer, Set: "b"},
		"no-balancer": {Type: api.NodePort, Set: "a"}, "no-set": {Type: api.LoadBalancer},
	} {
		services[name] = object.Stored[record]{Value: record{Spec: spec}}
	}
	of := func(set, service string) serverset.Frontend { return serverset.Frontend{Set: set, Service: service} }
	portdtest.Equal(t, "the changes", frontendChanges(services, []serverset.Frontend{of("a", "right"), of("a", "moved"), of("a", "no-balancer"), of("a", "gone")}),
		map[serverset.Frontend]bool{of("a", "missing"): true, of("b", "moved"): true, of("a", "moved"): false, of("a", "no-balancer"): false, of("a", "gone"): false})
}

func reported(r record, report api.ServiceReport) (record, error) {
	return withReport(object.Stored[record]{Name: "voice", Value: r, Version: 1}, &report, time.Unix(0, 0))
}

func TestReportsAcrossAChangeOfClass(t *testing.T) {
	first, second := []api.Ingress{{IP: "10.0.0.1"}}, []api.Ingress{{IP: "10.0.0.2"}}
	// The service has just gone from the class old to new.
	r := record{Spec: api.Service{LoadBalancerClass: "new"}, Finalizers: []string{"old"}, Ingress: first, IngressClass: "old"}
	for _, step := range []struct {
		name       string
		report     api.ServiceReport
		finalizers []string
		ingress    []api.Ingress
	}{
		{"nothing", api.ServiceReport{}, []string{"old"}, first},
		{"no class is the service's", api.ServiceReport{Finalizer: new(true)}, []string{"new", "old"}, first},
		{"the new one ensures", api.ServiceReport{Class: new("new"), Finalizer: new(true), Ingress: second}, []string{"new", "old"}, second},
		{"a late ensure of the old", api.ServiceReport{Class: new("old"), Ingress: first}, []string{"new", "old"}, second},
		{"the old one deletes", api.ServiceReport{Class: new("old"), Finalizer: new(false), Ingress: []api.Ingress{}}, []string{"new"}, second},
		{"and repeats that", api.ServiceReport{Class: new("old"), Finalizer: new(false)}, []string{"new"}, second},
		{"the default class", api.ServiceReport{Class: new(""), Finalizer: new(true)}, []string{"", "new"}, second},
		{"no class clears all", api.ServiceReport{Finalizer: new(false), Ingress: []api.Ingress{}}, nil, nil},
	} {
		r = portdtest.Must(reported(r, step.report))(t)
		portdtest.Equal(t, step.name+": the finalizers", r.Finalizers, step.finalizers)
		portdtest.Equal(t, step.name+": the ingress", r.Ingress, step.ingress)
	}
}

func TestReportsThatAreRefused(t *testing.T) {
	_, err := withReport(object.Stored[record]{Name: "voice"}, &api.ServiceReport{}, time.Time{})
	portdtest.Fails(t, err, api.ErrNotFound)
	portdtest.Fails(t, portdtest.ErrorOf(reported(record{UID: "new"}, api.ServiceReport{UID: "old"})), api.ErrConflict, "another uid")

	deleting := record{Deleting: true, Finalizers: []string{""}}
	portdtest.NoError(t, portdtest.ErrorOf(reported(deleting, api.ServiceReport{Finalizer: new(true)})))
	portdtest.Fails(t, portdtest.ErrorOf(reported(deleting, api.ServiceReport{Class: new("b"), Finalizer: new(true)})), api.ErrConflict, "being deleted")

	var r record
	for class := range maxFinalizers + 1 {
		r, err = reported(r, api.ServiceReport{Class: new(strconv.Itoa(class)), Finalizer: new(true)})
		portdtest.Equal(t, "whether it is refused", errors.Is(err, api.ErrConflict), class == maxFinalizers)
	}
}
