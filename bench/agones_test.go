package bench

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
	"github.com/portd/portd/internal/portdtest"
)

// grpcCaller repeats one call on a connection of its own. Like the callers of the API it does
// little else, since a gRPC library would take as much of the shared cores as the member.
type grpcCaller struct {
	frames          *http2.Framer
	out             *bufio.Writer
	headers, packed []byte
	stream          uint32
}

func newGRPCCaller(b *testing.B, addr, procedure string, request proto.Message) *grpcCaller {
	conn := portdtest.Must(net.Dial("tcp", addr))(b)
	b.Cleanup(func() { conn.Close() })
	var headers bytes.Buffer
	for pair := range slices.Chunk([]string{":method", "POST", ":scheme", "http", ":path", procedure, ":authority", addr, "content-type", "application/grpc", "te", "trailers"}, 2) {
		portdtest.NoError(b, hpack.NewEncoder(&headers).WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1], Sensitive: true}))
	}
	message := portdtest.Must(proto.Marshal(request))(b)
	c := &grpcCaller{out: bufio.NewWriter(conn), headers: headers.Bytes(), packed: append([]byte{0, 0, 0, 0, byte(len(message))}, message...), stream: 1}
	c.frames = http2.NewFramer(c.out, bufio.NewReader(conn))
	// These go to the buffer, and a failure shows at the first call.
	_, _ = c.out.WriteString(http2.ClientPreface)
	_, _, _ = c.frames.WriteSettings(), c.frames.WriteSettingsAck(), c.frames.WriteWindowUpdate(0, 1<<30)
	return c
}

// call fails unless the answer has a message, which a gRPC error has not.
func (c *grpcCaller) call() error {
	_ = c.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream, BlockFragment: c.headers, EndHeaders: true})
	_ = c.frames.WriteData(c.stream, true, c.packed)
	c.stream += 2
	err := c.out.Flush()
	for answered := false; err == nil; {
		var frame http2.Frame
		frame, err = c.frames.ReadFrame()
		switch frame := frame.(type) {
		case *http2.DataFrame:
			answered = answered || len(frame.Data()) > 0
		case *http2.HeadersFrame:
			if frame.StreamEnded() && answered {
				return nil
			} else if frame.StreamEnded() {
				return fmt.Errorf("call %d was refused", c.stream/2)
			}
		}
	}
	return err
}

// An op claims each of 10,000 servers through the allocator's gRPC, and again through /v1/claim,
// from 256 connections each.
func BenchmarkAllocator(b *testing.B) {
	const connections = 256
	addr := portdtest.Loopback(portdtest.ReservePort(b))
	f := newFleet(b, "--allocator-listen", addr)
	f.grow(b, api.Packed)
	f.makeReady(b, api.ServerStarting)
	request := &agones.AllocationRequest{GameServerSelectors: []*agones.GameServerSelector{{MatchLabels: map[string]string{api.FleetLabel: "lobby"}}}}
	callers := make(chan *grpcCaller, connections)
	for range connections {
		callers <- newGRPCCaller(b, addr, "/allocation.AllocationService/Allocate", request)
	}

	var allocating, claiming time.Duration
	for b.Loop() {
		began := time.Now()
		together(b, connections, f.servers, func(int) error {
			c := <-callers
			defer func() { callers <- c }()
			return c.call()
		})
		allocating += time.Since(began)
		b.StopTimer()
		f.makeReady(b, api.ServerAllocated)
		claiming += f.each(b, f.servers, "POST", func(int) (string, string) {
			return "/v1/claim", `{"sets":["lobby"],"id":"` + api.AutoClaimPrefix + rand.Text() + `"}`
		})
		f.makeReady(b, api.ServerAllocated)
		b.StartTimer()
	}
	b.ReportMetric(float64(b.N*f.servers)/allocating.Seconds(), "allocations/s")
	b.ReportMetric(claiming.Seconds()/allocating.Seconds(), "allocations/claim")
}

// An op is a claim, until the gRPC watch of a real agent's server shows it. A lone allocate takes turns with it.
func BenchmarkSDKWatch(b *testing.B) {
	member, dir := portdtest.Serve(b), b.TempDir()
	c := newCaller(member.Addr)
	c.must(b, "PUT", "/v1/sets/lobby", `{"replicas":1,"template":{"ports":[{"name":"game"}],"health":{"disabled":true}}}`)
	portdtest.Command{Dir: dir, Args: []string{
		"agent", "--addr", member.Addr, "--node", "n1", "--set", "lobby", "--agones-sdk", "--", "sh", "-c", "echo {sdk-grpc} > port; exec sleep 600",
	}}.Start(b)
	defer func() { // the server would outlive its agent
		c.must(b, "DELETE", "/v1/sets/lobby?force=true", "")
		c.await(b, "/v1/leases?node=n1", `"items":[]`)
	}()
	var port []byte
	portdtest.Eventually(b, func() (err error) {
		if port, err = os.ReadFile(filepath.Join(dir, "port")); err == nil && len(port) == 0 {
			return io.ErrUnexpectedEOF
		}
		return err
	})

	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	sdk := "127.0.0.1:" + strings.TrimSpace(string(port))
	watcher := connect.NewClient[agones.Empty, agones.GameServer](&http.Client{Transport: transport}, "http://"+sdk+"/agones.dev.sdk.SDK/WatchGameServer", connect.WithGRPC())
	watch := portdtest.Must(watcher.CallServerStream(b.Context(), connect.NewRequest(&agones.Empty{})))(b)
	awaitState := func(state api.ServerState) {
		for watch.Receive() && watch.Msg().Status.State != string(state) {
			continue
		}
		portdtest.NoError(b, watch.Err())
	}
	game := newCaller(sdk)

	var claims, allocates []time.Duration
	for b.Loop() {
		game.must(b, "POST", "/ready", "{}")
		awaitState(api.ServerReady)
		c.await(b, "/v1/sets/lobby/servers", `"state":"Ready"`) // the game may see its own call before portd has it
		// Both are measured on a cluster that has come to rest, as between real matches.
		time.Sleep(10 * time.Millisecond)
		began := time.Now()
		c.must(b, "POST", "/v1/claim", `{"sets":["lobby"]}`)
		awaitState(api.ServerAllocated)
		claims = append(claims, time.Since(began))

		time.Sleep(10 * time.Millisecond)
		began = time.Now()
		c.must(b, "POST", "/v1/allocate", `{"node":"n2","id":"match-00000000000001","ports":[{"name":"game","protocol":"UDP","containerPort":7777}]}`)
		allocates = append(allocates, time.Since(began))
		c.must(b, "POST", "/v1/free", `{"node":"n2","id":"match-00000000000001"}`)
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	b.ReportMetric(1000*median(claims), "ms/claim")
	b.ReportMetric(median(claims)/median(allocates), "claim/allocate")
}
