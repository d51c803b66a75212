package raftfsm_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/raftfsm"
)

// blind returns an unconditional write of a server, keyed by its name.
func blind(name string, alarm *time.Duration) raftfsm.Write {
	return raftfsm.Write{Record: raftfsm.Record{Kind: "server", Name: name, Key: name, Version: 99}, Blind: true, Alarm: alarm}
}

func rung(fsm *raftfsm.FSM) []string { return slices.Collect(fsm.View().Rung("server")) }

func TestABlindWriteDependsOnlyOnTheOthers(t *testing.T) {
	var fsm raftfsm.FSM
	guard := raftfsm.Write{Record: put("epoch", "e", "", 1).Record, OnlyCheck: true}
	same(t, "under a guard that fails", fsm.Execute(wall, raftfsm.Txn{guard, blind("a", new(time.Second))})[0].Changed, false)
	_, pending := fsm.Advisor().NextDeadline()
	same(t, "its alarm", pending, false)

	fsm.Execute(wall, raftfsm.Txn{put("epoch", "e", "", 0)})
	same(t, "twice in one", fsm.Execute(wall, raftfsm.Txn{guard, blind("a", nil), blind("a", nil)})[0].Changed, true)
	same(t, "its version", fsm.View().Record("server", "a").Version, 2)
	same(t, "the guard's", fsm.View().Record("epoch", "e").Version, 1)
}

func TestAnAlarmRingsOnceItsTimeIsUp(t *testing.T) {
	var original raftfsm.FSM
	other := put("servers", "a", "", 0)
	other.Alarm = new(time.Second)
	after(&original, time.Hour, raftfsm.Txn{blind("a", new(time.Minute)), blind("b", new(2*time.Minute)), other})
	after(&original, 30*time.Second, raftfsm.Txn{blind("a", nil)})
	before := original.View()

	for _, fsm := range []*raftfsm.FSM{restarted(t, &original), rebuild(t, everyNode, 0, before), &original} {
		after(fsm, 30*time.Second-1, raftfsm.Tick{})
		same(t, "just before", rung(fsm), nil)
		wake := make(chan struct{}, 1)
		stop := fsm.Advisor().Notify(raftfsm.RecordsTopic(raftfsm.RungKind, ""), wake)
		after(fsm, 1, raftfsm.Tick{})
		stop()
		same(t, "on time", rung(fsm), []string{"a"})
		same(t, "wake-ups", len(wake), 1)
		after(fsm, time.Minute, raftfsm.Txn{blind("a", nil)})
		same(t, "later", rung(restarted(t, fsm)), []string{"a", "b"})
	}
	same(t, "an earlier view", rung(rebuild(t, everyNode, 0, before)), nil)
}

func TestSettingClearingOrDeletingSilencesAnAlarm(t *testing.T) {
	deletion := blind("a", nil)
	deletion.Delete = true
	for how, write := range map[string]raftfsm.Write{"a later one": blind("a", new(time.Hour)), "clearing": blind("a", new(time.Duration(0))), "deleting": deletion} {
		for _, waited := range []time.Duration{0, time.Minute} {
			var fsm raftfsm.FSM
			after(&fsm, 0, raftfsm.Txn{blind("a", new(time.Minute))})
			after(&fsm, waited, raftfsm.Tick{})
			after(&fsm, 0, raftfsm.Txn{write})
			after(&fsm, 2*time.Minute, raftfsm.Tick{})
			same(t, "after "+how, rung(&fsm), nil)
			_, pending := fsm.Advisor().NextDeadline()
			same(t, "a timer after "+how, pending, how == "a later one")
		}
	}
}

func TestAlarmsAndTheirNoticesFollowTheirRecords(t *testing.T) {
	var saved raftfsm.FSM
	after(&saved, 0, raftfsm.Txn{blind("a1", new(time.Second)), blind("a2", new(time.Hour)), blind("b1", new(time.Second)), blind("b2", new(time.Hour))})
	after(&saved, time.Second, raftfsm.Tick{})
	part := rebuild(t, func(key string) bool { return key[0] == 'a' }, 0, saved.View())
	same(t, "at once", rung(part), []string{"a1"})
	after(part, time.Hour, raftfsm.Tick{})
	same(t, "later", rung(part), []string{"a1", "a2"})
}

func TestAlarmRemainingFollowsTheClockThroughSnapshotsAndBackups(t *testing.T) {
	var fsm raftfsm.FSM
	after(&fsm, time.Hour, raftfsm.Txn{blind("runs", new(time.Minute)), blind("rung", new(time.Second)), blind("none", nil)})
	after(&fsm, 20*time.Second, raftfsm.Tick{})
	extracted, err := raftfsm.Extract(bytes.NewReader(save(t, fsm.View())), everyNode)
	must(t, err)
	for _, view := range []*raftfsm.View{fsm.View(), restarted(t, &fsm).View(), rebuild(t, everyNode, 0, extracted).View()} {
		for name, want := range map[string]string{"runs": "40s true", "rung": "0s false", "none": "0s false"} {
			same(t, "the alarm of "+name, fmt.Sprint(view.AlarmRemaining("server", name)), want)
		}
		same(t, "rung", slices.Collect(view.Rung("server")), []string{"rung"})
	}
}
