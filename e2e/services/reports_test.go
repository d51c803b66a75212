package services

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const balanced = `{"type":"LoadBalancer","ports":[{"port":80,"nodePort":80}]}`

func TestTheFinalizerKeepsADeletedServiceAndItsPorts(t *testing.T) {
	s := serve(t)
	web := s.put("web", balanced)
	s.report(web, `"finalizer":true,"ingress":[{"ip":"203.0.113.7"}]`)
	portdtest.Equal(t, "the ingress after a PUT", s.put("web", balanced).Status.Ingress, []api.Ingress{{IP: "203.0.113.7"}})

	portdtest.Equal(t, "deleted", []bool{s.delete("web"), s.delete("web")}, []bool{true, true})
	portdtest.Equal(t, "deleting", []bool{s.get("web").Deleting, s.list()[0].Deleting}, []bool{true, true})
	s.holds("service/web", 80)
	s.refuses(api.ErrConflict, "", "PUT", "/v1/services/web", balanced)
	s.refuses(api.ErrConflict, "", "PATCH", "/v1/services/web", `{}`)
	s.refuses(api.ErrPortConflict, "ports[0].nodePort", "PUT", "/v1/services/other", balanced)

	portdtest.Equal(t, "the cleared ingress", s.report(web, `"ingress":[]`).Status.Ingress, nil)
	s.report(web, `"finalizer":false,"event":{"reason":"DeletedLoadBalancer"}`)
	portdtest.Equal(t, "the services", s.list(), nil)
	s.holds("", 80)
	late := fmt.Sprintf(`{"uid":%q,"finalizer":true}`, web.UID)
	s.refuses(api.ErrNotFound, "", "POST", "/v1/services/web/report", late)

	// The name is used again.
	again := s.put("web", balanced)
	s.refuses(api.ErrConflict, "uid", "POST", "/v1/services/web/report", late)
	s.report(again, `"finalizer":true`)
	portdtest.Equal(t, "deleted by force", s.delete("web?force=true"), true)
	portdtest.Equal(t, "the services", s.list(), nil)
	s.holds("", 80)
}

func TestAServiceShowsItsLastTwentyEvents(t *testing.T) {
	s := serve(t)
	web := s.put("web", balanced)
	for _, i := range []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 5} {
		s.report(web, fmt.Sprintf(`"event":{"type":"warning","reason":"SyncLoadBalancerFailed","message":"%d","count":9}`, i))
	}
	events := s.get("web").Events
	last := events[len(events)-1]
	portdtest.Equal(t, "how many, and the first", fmt.Sprint(len(events), " ", events[0].Message), "20 1")
	portdtest.Equal(t, "the last", last, api.Event{Type: api.Warning, Reason: "SyncLoadBalancerFailed", Message: "5", Count: 2, LastAt: last.LastAt})
	portdtest.Equal(t, "whether it has no time", last.LastAt.IsZero(), false)
}

func TestPatchesAndReportsSideBySideLoseNothing(t *testing.T) {
	s := serve(t)
	web := s.put("web", balanced)
	var writers errgroup.Group
	for i := range 6 {
		writers.Go(func() error { return s.try("PATCH", "/v1/services/web", fmt.Sprintf(`{"labels":{"k%d":"v"}}`, i)) })
		writers.Go(func() error {
			return s.try("POST", "/v1/services/web/report", fmt.Sprintf(`{"uid":%q,"event":{"reason":"A"}}`, web.UID))
		})
	}
	portdtest.NoError(t, writers.Wait())
	web = s.get("web")
	portdtest.Equal(t, "the labels and events", []int{len(web.Labels), web.Events[0].Count}, []int{6, 6})
}

// A balancer that is told that its finalizer stands will go on to create something.
func TestAFinalizerThatRacesADeletionStandsOrIsRefused(t *testing.T) {
	s := serve(t)
	for range 15 {
		web, reported := s.put("web", balanced), make(chan error, 1)
		go func() {
			reported <- s.try("POST", "/v1/services/web/report", fmt.Sprintf(`{"uid":%q,"finalizer":true}`, web.UID))
		}()
		s.delete("web")
		if err := <-reported; err != nil {
			portdtest.Fails(t, err, api.ErrNotFound)
		} else {
			s.holds("service/web", 80)
			portdtest.Equal(t, "deleting", s.report(web, `"finalizer":false`).Deleting, true)
		}
		s.holds("", 80)
	}
}
