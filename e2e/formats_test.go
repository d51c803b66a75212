package e2e

import (
	"archive/zip"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var writeFormat = flag.String("write-format", "", "write this version's data directory and backup to testdata/formats/`NAME`.zip")

// Each archive has a data directory and a backup as a version of portd wrote
// them. They are never written again: a new format adds an archive.
func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *writeFormat != "" {
		writeArchive(t, filepath.Join("testdata", "formats", *writeFormat+".zip"))
	}
	archives := must(filepath.Glob("testdata/formats/*.zip"))(t)
	if len(archives) == 0 {
		t.Fatal("there is no archive")
	}
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, dir := must(zip.OpenReader(path))(t), t.TempDir()
			if err := errors.Join(os.CopyFS(dir, archive), archive.Close()); err != nil {
				t.Fatal(err)
			}
			restored := filepath.Join(dir, "restored")
			portdtest.Equal(t, "the status of restore", portdtest.Run(t, "snapshot", "restore", filepath.Join(dir, "backup"), "--data-dir", restored).Code, 0)
			for _, dataDir := range []string{filepath.Join(dir, "data"), restored} {
				m := portdtest.NewMember(t)
				m.DataDir = dataDir
				m.Restart()
				wantSampleState(t, m)
				contains(t, string(must(os.ReadFile(filepath.Join(dataDir, "state", "member.json")))(t)), `"format": 2`)
			}
		})
	}
}

func putSampleState(t *testing.T, m *portdtest.Member) {
	for _, request := range [][3]string{
		{"PUT", "/v1/ranges/voice", `{"ports":"20000-20099","cooldown":"1h"}`},
		{"PUT", "/v1/nodes/n1", `{"address":"10.0.0.1","labels":{"zone":"eu"},"reserved":"7000","capacity":9}`},
		{"POST", "/v1/allocate", `{"node":"n1","id":"gone","ports":[{"range":"voice"}]}`},
		{"POST", "/v1/free", `{"node":"n1","id":"gone"}`},
		{"POST", "/v1/allocate", `{"node":"n1","id":"call","ports":[{"range":"voice","protocol":"TCPUDP","count":2}],"labels":{"a":"b"},"ttl":"1h"}`},
		{"POST", "/v1/allocate", `{"node":"n2","id":"web","ports":[{"hostPort":80,"hostIP":"10.0.0.2"}]}`},
		{"PUT", "/v1/placements/bound", `{"ports":[{}]}`},
		{"PUT", "/v1/placements/pending", `{"ports":[{}],"nodeSelector":{"zone":"us"},"overflow":true}`},
		{"PUT", "/v1/services/door", `{"type":"LoadBalancer","ports":[{"port":443}],"externalTrafficPolicy":"Local"}`},
		{"PUT", "/v1/sets/lobby", `{"replicas":1,"template":{"ports":[{}],"counters":{"rooms":{"capacity":4}}}}`},
	} {
		mustSend(t, m, request[0], request[1], request[2])
	}
	var starting api.List[api.Server]
	portdtest.Eventually(t, func() error {
		starting = must(portdtest.Call[api.List[api.Server]](m.Client, "GET", "/v1/sets/lobby/servers?state=Starting", ""))(t)
		if len(starting.Items) == 0 {
			return errors.New("the server has no node yet")
		}
		return nil
	})
	mustSend(t, m, "POST", "/v1/sets/lobby/servers/"+starting.Items[0].Name, `{"state":"Ready"}`)
	mustSend(t, m, "POST", "/v1/claim", sampleClaim)
	mustSend(t, m, "PUT", "/v1/autoscalers/lobby", `{"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":1}}}`)
}

const sampleClaim = `{"sets":["lobby"],"id":"match","counters":{"rooms":{"action":"Increment"}}}`

func mustSend(t *testing.T, m *portdtest.Member, method, path, body string) {
	t.Helper()
	if err := must(m.Send(method, path, body))(t).Err(); err != nil {
		t.Fatal(err)
	}
}

func wantSampleState(t *testing.T, m *portdtest.Member) {
	t.Helper()
	for path, parts := range map[string][]string{
		"/v1/ranges/voice":         {`"ports":"20000-20099"`, `"cooldown":"1h0m0s"`},
		"/v1/nodes/n1":             {`"address":"10.0.0.1"`, `"zone":"eu"`, `"reserved":"7000"`, `"capacity":9`, `"leases":3`},
		"/v1/nodes/n1/ports/20000": {`"cooling"`},
		"/v1/leases?id=call":       {`"protocol":"UDP","hostPort":20001,"count":2`, `"labels":{"a":"b"}`, `"ttl":"1h0m0s"`},
		"/v1/leases?node=n2":       {`"hostIP":"10.0.0.2","hostPort":80`},
		"/v1/placements/bound":     {`"state":"Bound","node":"n1"`, `"hostPort":7001`},
		"/v1/placements/pending":   {`"state":"Pending"`, `"hostPort":7000`},
		"/v1/services/door":        {`"nodePort":30000`, `"healthCheckNodePort":30001`},
		"/v1/nodes/n2/ports/30001": {`"service/door"`},
		"/v1/sets/lobby/servers":   {`"state":"Allocated","node":"n1"`, `"hostPort":7002`},
		"/v1/autoscalers/lobby":    {`"maxReplicas":1`},
		"/v1/cluster/verify":       {`"ok":true`},
	} {
		contains(t, must(m.Send("GET", path, ""))(t).Body, parts...)
	}
	portdtest.Equal(t, "the leases", len(must(portdtest.Call[api.List[api.Lease]](m.Client, "GET", "/v1/leases", ""))(t).Items), 5)
	contains(t, must(m.Send("POST", "/v1/claim", sampleClaim))(t).Body, `"rooms":{"count":1,"capacity":4}`)
}

func writeArchive(t *testing.T, path string) {
	dir := t.TempDir()
	m := portdtest.NewMember(t, "--name", "a", "--shards", "2")
	m.DataDir = filepath.Join(dir, "data")
	m.Restart()
	putSampleState(t, m)
	portdtest.Equal(t, "the status of save", portdtest.Run(t, "snapshot", "save", filepath.Join(dir, "backup"), "--addr", m.Addr).Code, 0)
	m.Kill() // which leaves entries in the journals

	file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(0o644)))(t)
	archive := zip.NewWriter(file)
	if err := errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}
