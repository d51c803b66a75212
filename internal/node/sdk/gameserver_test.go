package sdk

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
)

func TestShutdownIsAnsweredBeforePortdCanStopTheGame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewListener(Config{Server: api.Server{Name: "s", State: api.ServerReady}})
		l.countLink(1) // a relay that does not answer
		start := time.Now()
		_, err := l.shutdown(t.Context(), &agones.Empty{})
		if waited := time.Since(start); err != nil || waited > 0 || l.server().State != api.ServerShutdown || len(l.Undelivered()) != 1 {
			t.Errorf("after %v the error is %v, the state %s and the queue %v", waited, err, l.server().State, l.Undelivered())
		}
		time.Sleep(2 * outcomeWait) // so that the wait for portd ends within the test
	})
}

func TestHealthIsShownAsDisabledUnlessPingsAreChecked(t *testing.T) {
	for health, want := range map[*api.Health]bool{nil: false, {PeriodSeconds: 2}: false, {Disabled: true}: true, {TCP: &api.TCPProbe{}}: true} {
		server, err := NewListener(Config{Health: health}).getGameServer(t.Context(), &agones.Empty{})
		if err != nil || server.Spec.Health.Disabled != want {
			t.Errorf("for %+v the game sees %v, and the error %v", health, server.GetSpec(), err)
		}
	}
}

func TestRepeatedValuesTakeNoRoomInAListThatIsCut(t *testing.T) {
	l := NewListener(Config{Server: api.Server{Lists: map[string]api.ValueList{"l": {Capacity: 5}}}})
	list, err := l.updateList(t.Context(), &agones.UpdateListRequest{
		List:       &agones.List{Name: "l", Capacity: 2, Values: []string{"a", "a", "b", "c"}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"capacity", "values"}},
	})
	if err != nil || !slices.Equal(list.Values, []string{"a", "b"}) {
		t.Errorf("got %v and the error %v", list, err)
	}
}
