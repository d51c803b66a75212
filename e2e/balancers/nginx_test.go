package balancers

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// nginxDir returns a directory whose nginx is stopped when the test ends, after any balancer that is started later.
func nginxDir(t *testing.T) string {
	t.Helper()
	needNginx(t)
	dir := filepath.Join(t.TempDir(), `a "dir"; $odd`)
	t.Cleanup(func() { portdtest.NoError(t, open(t, "", dir).Close()) })
	return dir
}

func (f fleet) nginx(dir string) *portdtest.Process {
	f.t.Helper()
	return f.command("--provider", "nginx", "--dir", dir, "--bind", front, "--retry", "50ms")
}

func masterOf(t *testing.T, dir string) int {
	t.Helper()
	return must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "nginx.pid")))(t)))))(t)
}

// addNode registers n2 at 127.0.0.2, and so on, with a backend at the node port.
func (f fleet) addNode(number, nodePort int) {
	f.t.Helper()
	name, ip := fmt.Sprint("n", number), fmt.Sprint("127.0.0.", number)
	backend(f.t, name, at(ip, nodePort))
	f.node(name, fmt.Sprintf(`{"address":%q}`, ip))
}

func TestTrafficFollowsTheNodes(t *testing.T) {
	f, port := serve(t), portdtest.ReservePort(t)
	running, web := f.nginx(nginxDir(t)), at(front, port)
	f.put(api.Service{Name: "web", Ports: both(port, port+1)})
	portdtest.Equal(t, "the ingress", f.awaitEvent("web", ensured).Status.Ingress, []api.Ingress{{IP: front}})
	awaitBoth(t, web, "nobody")

	f.addNode(2, port+1)
	awaitBoth(t, web, "n2")
	kept := must(dial("tcp", front, web))(t)
	defer kept.Close()
	portdtest.Equal(t, "the answer", askOn(kept), "n2")

	f.addNode(3, port+1)
	f.addNode(4, port+1)
	awaitBoth(t, web, "n2 n3 n4")
	f.node("n2", `{"draining":true}`)
	awaitBoth(t, web, "n3 n4")
	f.node("n3", `{"ready":false}`)
	awaitBoth(t, web, "n4")
	f.node("n3", `{"ready":true}`)
	must(f.DeleteNode(t.Context(), "n4"))(t)
	awaitBoth(t, web, "n3")
	portdtest.Equal(t, "the answer on a connection from before the reloads", askOn(kept), "n2")

	f.remove("web")
	f.awaitGone("web")
	// An old worker says that it takes no more clients just before it closes its sockets.
	if answer := ask("tcp", front, web); answer != "closed" {
		portdtest.Equal(t, "the answer after the deletion", answer, "nobody")
		awaitAnswers(t, "tcp", front, web, "closed")
	}
	running.Stop()
	portdtest.Equal(t, "the answer after the stop", askOn(kept), "nobody")
}

func TestTrafficFollowsASet(t *testing.T) {
	f, port, first := serve(t), portdtest.ReservePort(t), portdtest.ReservePort(t)
	f.nginx(nginxDir(t))
	f.node("n2", fmt.Sprintf(`{"address":"127.0.0.2","ranges":{"default":"%d-%d"}}`, first, first+1))
	must(f.PutSet(t.Context(), api.Set{Name: "lobby", Replicas: new(0), Template: &api.Template{Ports: []api.Port{{Name: "game", Protocol: api.TCPUDP}}}}))(t)
	ports := both(port, 0)
	ports[0].TargetPort.Name, ports[1].TargetPort.Name = "game", "game"
	f.put(api.Service{Name: "lobby", Set: "lobby", Ports: ports})

	awaitReady := func(count int) {
		var names []string
		for _, server := range f.awaitServers("lobby", api.ServerReady, count) {
			names = append(names, server.Name)
		}
		awaitBoth(t, at(front, port), strings.Join(names, " "))
	}
	for replicas := 1; replicas <= 2; replicas++ {
		must(f.ScaleSet(t.Context(), "lobby", replicas))(t)
		server := f.awaitServers("lobby", api.ServerStarting, 1)[0]
		backend(t, server.Name, at(server.Address, server.Ports[0].HostPort))
		f.setState(server, api.ServerReady)
		awaitReady(replicas)
	}
	must(f.ScaleSet(t.Context(), "lobby", 1))(t)
	awaitReady(1)
}

func TestAServiceGetsItsPortOnceThatIsFree(t *testing.T) {
	f, port := serve(t), portdtest.ReservePort(t)
	f.nginx(nginxDir(t))
	f.addNode(2, port+1)
	const evil = "x;}\nevil on; #"
	f.put(api.Service{Name: "second", Ports: []api.ServicePort{{Port: port}}, Labels: api.Labels{"a": evil}, Annotations: map[string]string{"a": evil}})
	f.awaitEvent("second", ensured)
	f.put(api.Service{Name: "first", Ports: both(port, port+1)})
	portdtest.Contains(t, lastEvent(f.awaitEvent("first", failed)).Message, "the service second has it")
	f.remove("second")
	f.awaitEvent("first", ensured)
	awaitBoth(t, at(front, port), "n2")
}

func TestANewBalancerTakesOverNginx(t *testing.T) {
	f, dir := serve(t), nginxDir(t)
	port, gonePort := portdtest.ReservePort(t), portdtest.ReservePort(t)
	first := f.nginx(dir)
	f.addNode(2, port+1)
	f.put(api.Service{Name: "web", Ports: both(port, port+1)})
	f.put(api.Service{Name: "gone", Ports: both(gonePort, 0)})
	f.awaitEvent("web", ensured)
	f.awaitEvent("gone", ensured)
	master, kept := masterOf(t, dir), must(dial("tcp", front, at(front, port)))(t)
	defer kept.Close()
	portdtest.Equal(t, "the answer", askOn(kept), "n2")

	rival := f.nginx(dir).Wait()
	portdtest.Equal(t, "a rival's status", rival.Code, 1)
	portdtest.Contains(t, rival.Stderr, "another balancer uses")

	first.Kill()
	must(f.ForceDeleteService(t.Context(), "gone"))(t)
	f.addNode(3, port+1)
	awaitBoth(t, at(front, port), "n2")

	second := f.nginx(dir)
	awaitBoth(t, at(front, port), "n2 n3")
	awaitAnswers(t, "tcp", front, at(front, gonePort), "closed")
	portdtest.Equal(t, "the master", masterOf(t, dir), master)
	portdtest.Equal(t, "the answer on a connection from before", askOn(kept), "n2")

	// The workers of a killed master go on, and must make way.
	portdtest.NoError(t, syscall.Kill(master, syscall.SIGKILL))
	second.WaitLog("started=true")
	f.node("n2", `{"draining":true}`)
	awaitBoth(t, at(front, port), "n3")

	f.members[0].Kill()
	second.Stop()
	portdtest.Equal(t, "the answer after a stop", ask("tcp", front, at(front, port)), "closed")
	f.nginx(dir)
	awaitBoth(t, at(front, port), "n3")
}

func TestNginxsLogsAreBounded(t *testing.T) {
	const rotateAt = 10 << 20
	f, dir, port := serve(t), nginxDir(t), portdtest.ReservePort(t)
	running, web, log := f.nginx(dir), at(front, port), filepath.Join(dir, "error.log")
	sizeOf := func(path string) int64 {
		info, err := os.Stat(path)
		if err != nil {
			return -1
		}
		return info.Size()
	}
	f.addNode(2, port+1)
	f.put(api.Service{Name: "web", Ports: both(port, port+1), LoadBalancerSourceRanges: []string{front + "/32"}})
	awaitBoth(t, web, "n2")
	// nginx logs each client that it refuses, before it closes the connection.
	refuse := func() { portdtest.Equal(t, "the answer to a stranger", ask("tcp", "127.0.2.1", web), "nobody") }

	portdtest.NoError(t, os.Truncate(log, rotateAt-1))
	refuse()
	awaitEqual(t, "the size of the rotated log", rotateAt, func() int64 { return sizeOf(log + ".1") })
	portdtest.Equal(t, "the size of the log", sizeOf(log), 0)
	refuse()
	portdtest.Contains(t, string(must(os.ReadFile(log))(t)), "access forbidden")

	// Now nothing rotates it.
	running.Kill()
	portdtest.NoError(t, os.Truncate(log, 2*rotateAt-1))
	kept := must(dial("tcp", front, web))(t)
	defer kept.Close()
	for range 16 {
		refuse()
	}
	portdtest.Equal(t, "the size of the full log", sizeOf(log), 2*rotateAt)
	portdtest.Equal(t, "the answer on an open connection", askOn(kept), "n2")
}

func TestNginxNeedsNoRoot(t *testing.T) {
	needNginx(t)
	f, port, home := serve(t), portdtest.ReservePort(t), t.TempDir()
	program := filepath.Join(home, "portd")
	portdtest.NoError(t, os.Chmod(filepath.Dir(home), 0o755))
	portdtest.NoError(t, os.Chmod(home, 0o777))
	portdtest.Equal(t, "the status of cp", portdtest.Command{Program: "cp", Args: []string{portdtest.Binary(t), program}}.Start(t).Wait().Code, 0)
	line := []string{program, "balancer", "--addr", f.addrs[0], "--provider", "nginx", "--dir", "nginx", "--bind", front}
	if os.Getuid() == 0 {
		line = append([]string{portdtest.Program(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=TERM"}, line...)
	}
	running := portdtest.Command{Program: line[0], Args: line[1:], Dir: home, Env: []string{"PATH=/usr/bin:/bin"}}.Start(t)
	defer running.Stop()
	f.addNode(2, port+1)
	f.put(api.Service{Name: "web", Ports: both(port, port+1)})
	awaitBoth(t, at(front, port), "n2")
}

func TestNginxListensOnIPv6(t *testing.T) {
	t.Parallel()
	needIPv6(t)
	p, port := provide(t, ""), portdtest.ReservePort(t)
	backend(t, "six", at("::1", port+1))
	web := serviceOn("web", port, "::1")
	web.LoadBalancerIP, web.LoadBalancerSourceRanges = "::1", []string{"::1/128"}
	portdtest.Equal(t, "the ingress", must(p.Ensure(t.Context(), web))(t), []api.Ingress{{IP: "::1"}})
	awaitAnswers(t, "tcp", "::1", at("::1", port), "six")
	awaitAnswers(t, "udp", "::1", at("::1", port), "six")
}

func needIPv6(t *testing.T) {
	t.Helper()
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		portdtest.Lacks(t, "IPv6: %v", err)
	}
	portdtest.NoError(t, probe.Close())
}

func TestBindingToAllOfIPv6ServesBothFamilies(t *testing.T) {
	needIPv6(t)
	f, port := serve(t), portdtest.ReservePort(t)
	f.command("--provider", "nginx", "--dir", nginxDir(t), "--bind", "::")
	f.addNode(2, port+1)
	f.put(api.Service{Name: "web", Ports: both(port, port+1), LoadBalancerSourceRanges: []string{"127.0.0.1/32", "::1/128"}})
	portdtest.Equal(t, "the ingress", f.awaitEvent("web", ensured).Status.Ingress, []api.Ingress{{Hostname: strings.ToLower(must(os.Hostname())(t))}})
	for _, ip := range []string{front, "::1"} {
		awaitAnswers(t, "tcp", ip, at(ip, port), "n2")
		awaitAnswers(t, "udp", ip, at(ip, port), "n2")
	}
	portdtest.Equal(t, "the answer to a stranger", ask("tcp", "127.0.2.1", at(front, port)), "nobody")
}
