package launch

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/portd/portd/api"
)

var leased = []api.Port{
	{Name: "inner", PortPolicy: api.None, Protocol: api.TCP, ContainerPort: 80},
	{PortPolicy: api.Dynamic, Protocol: api.TCP, HostPort: 7000},
	{Name: "Rtp.v2é", PortPolicy: api.Dynamic, Protocol: api.UDP, HostPort: 7002, Count: 2},
	{Name: "dns-tcp", PortPolicy: api.Dynamic, Protocol: api.TCP, HostPort: 7004},
	{Name: "dns-udp", PortPolicy: api.Dynamic, Protocol: api.UDP, HostPort: 7004},
}

func TestExpand(t *testing.T) {
	got := Expand([]string{"{dns}", "-p={dns-udp},{Rtp.v2é}", `{"port":{dns}}`, "{} {inner} {DNS} $PORT", "${dns}{dns} ${x:-{dns}}"}, leased)
	want := []string{"7004", "-p=7004,7002", `{"port":7004}`, "{} {inner} {DNS} $PORT", "${dns}7004 ${x:-7004}"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPlaceholdersThatNameNoPort(t *testing.T) {
	if err := CheckPlaceholders([]string{"{dns}", `${x} %{http_code} {{name}} {} {1} {a,b} {"a":1} {print $1}`}, leased); err != nil {
		t.Error(err)
	}
	err := CheckPlaceholders([]string{"-p={dsn}", "{dsn}{inner}"}, leased)
	if err == nil || !strings.HasPrefix(err.Error(), "{dsn} or {inner} names no port") || !strings.HasSuffix(err.Error(), " {dns}") {
		t.Errorf("got %v", err)
	}
}

func TestEnvironment(t *testing.T) {
	want := []string{"PORT=7000", "PORT_RTP_V2_=7002", "PORT_DNS_TCP=7004", "PORT_DNS_UDP=7004", "PORT_DNS=7004"}
	if diff := cmp.Diff(want, Environment(leased)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNamesThatShareAVariableAreRefused(t *testing.T) {
	request := []api.Port{{Name: "dns", Protocol: api.TCPUDP}, {}, {}, {Name: "DNS_udp"}}
	if err := CheckNames(request[:3]); err != nil {
		t.Error(err)
	}
	if err := CheckNames(request); err == nil || !strings.Contains(err.Error(), "PORT_DNS_UDP") {
		t.Errorf("got %v", err)
	}
}
