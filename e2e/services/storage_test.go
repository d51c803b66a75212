package services

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// populate leaves a service of every sort, on the node ports 30000 to 30004.
func (s site) populate() {
	s.t.Helper()
	s.patchNode("n1", `{"address":"a"}`)
	s.put("plain", picking)
	s.put("inner", `{"type":"ClusterIP","ports":[{"port":80}]}`)
	s.put("waiting", `{"type":"LoadBalancer","ports":[{"port":80}]}`)
	s.report(s.put("served", `{"type":"LoadBalancer","ports":[{"port":80}],"externalTrafficPolicy":"Local"}`),
		`"finalizer":true,"ingress":[{"ip":"203.0.113.7"}],"event":{"reason":"EnsuredLoadBalancer"}`)
	s.report(s.put("leaving", `{"type":"LoadBalancer","ports":[{"port":80}]}`), `"finalizer":true`)
	s.delete("leaving")
}

func (s site) backup() []byte {
	s.t.Helper()
	return []byte(portdtest.Must(s.Send("GET", "/v1/cluster/snapshot", ""))(s.t).Body)
}

func (s site) restored(backup []byte, shards string) site {
	s.t.Helper()
	file, fresh := filepath.Join(s.t.TempDir(), "portd.backup"), site{s.t, portdtest.NewMember(s.t)}
	portdtest.NoError(s.t, os.WriteFile(file, backup, 0o600))
	s.portd("snapshot", "restore", file, "--data-dir", fresh.DataDir, "--shards", shards)
	fresh.Restart()
	return fresh
}

func TestARestartChangesNothing(t *testing.T) {
	s := serve(t)
	s.populate()
	before := s.list()
	s.Kill()
	s.Restart()
	s.agrees(30000, 30005)
	portdtest.Equal(t, "the services", s.list(), before)
	portdtest.Equal(t, "the next pick", s.put("next", picking).Ports[0].NodePort, 30005)
}

func TestABackupRestoresToAnotherNumberOfShards(t *testing.T) {
	original := serve(t)
	original.populate()
	file := filepath.Join(t.TempDir(), "portd.backup")
	original.portd("snapshot", "save", file, "--addr", original.Addr)
	portdtest.Contains(t, original.portd("snapshot", "inspect", file, "--json"), `"services": 5`)

	for _, shards := range []string{"1", "7"} {
		s := original.restored(portdtest.Must(os.ReadFile(file))(t), shards)
		s.agrees(30000, 30005)
		portdtest.Equal(t, "the services on "+shards, s.list(), original.list())
		portdtest.Equal(t, "the backends", backendsOf(s.get("plain")), []string{"a:30000"})

		// n1 may run something that the backup lacks.
		s.refuses(api.ErrNeedsSync, "", "PUT", "/v1/services/next", picking)
		s.patch("plain", `{"labels":{"needs":"no new number"}}`)
		s.report(s.get("leaving"), `"finalizer":false`)
		s.text("POST", "/v1/sync", `{"node":"n1","leases":[],"complete":true}`)
		portdtest.Equal(t, "the next pick", s.put("next", picking).Ports[0].NodePort, 30004)
		s.agrees(30000, 30005)
		portdtest.NoError(t, s.Verify())
	}
}

// tear returns a backup of two shards, of which the second was saved later.
func tear(early, late []byte) []byte {
	lastPart := func(file []byte) int {
		start := len("portd backup\n") + 1
		for range 3 { // the manifest, the meta group and the first shard
			start += 8 + int(binary.BigEndian.Uint64(file[start:]))
		}
		return start
	}
	torn := slices.Concat(early[:lastPart(early)], late[lastPart(late):len(late)-sha256.Size])
	sum := sha256.Sum256(torn)
	return append(torn, sum[:]...)
}

func TestARestoreMendsShardsThatWereSavedAtDifferentInstants(t *testing.T) {
	original := serve(t, "--shards", "2", "--range", "services=100-109")
	leased, shared, orphan := nameOn("leased", 0, 2), nameOn("shared", 0, 2), nameOn("orphan", 1, 2)
	for name, number := range map[string]int{leased: 100, shared: 101, orphan: 109} {
		original.put(name, giving(number))
	}
	early := original.backup()
	for _, name := range []string{leased, shared, orphan} {
		original.delete(name)
	}
	portdtest.Must(original.Allocate(nameOn("n", 1, 2), "lease", api.Port{HostPort: 100}))(t)
	original.put(nameOn("rival", 1, 2), giving(101))
	original.put(nameOn("young", 1, 2), giving(108))

	s := original.restored(tear(early, original.backup()), "3")
	s.agrees(100, 109)
	var got []string
	for _, service := range s.list() {
		line := fmt.Sprint(service.Name[:5], " ", service.Ports[0].NodePort)
		for _, event := range service.Events {
			line += " " + event.Reason
		}
		got = append(got, line)
	}
	portdtest.Equal(t, "the services", got, []string{"lease 102 NodePortLost", "rival 103 NodePortLost", "share 101", "young 108"})
	portdtest.NoError(t, s.Verify())
}

func TestMetricsCountServices(t *testing.T) {
	s := serve(t, "--shards", "1")
	s.populate()
	metrics := portdtest.Must(s.Metrics())(t)
	for series, want := range map[string]float64{
		`portd_services{shard="0",type="NodePort"}`:        1,
		`portd_services{shard="0",type="ClusterIP"}`:       1,
		`portd_services{shard="0",type="LoadBalancer"}`:    3,
		`portd_services_without_ingress{shard="0"}`:        1,
		`portd_ports_used{range="services",shard="0"}`:     5,
		`portd_requests_total{code="ok",op="put_service"}`: 5,
		`portd_requests_total{code="ok",op="report"}`:      2,
	} {
		portdtest.Equal(t, series, metrics[series], want)
	}
}
