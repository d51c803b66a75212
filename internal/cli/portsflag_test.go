package cli

import (
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

func TestPortsFlag(t *testing.T) {
	for text, want := range map[string]api.Port{
		"":                                    {},
		"http":                                {Name: "http"},
		"8080":                                {HostPort: 8080},
		":8080":                               {HostPort: 8080},
		"53/udp":                              {HostPort: 53, Protocol: "udp"},
		"/udp":                                {Protocol: "udp"},
		"3d:9/SCTP":                           {Name: "3d", HostPort: 9, Protocol: "SCTP"},
		"udp":                                 {Name: "udp", Protocol: "udp"},
		"SCTP:9":                              {Name: "SCTP", Protocol: "SCTP", HostPort: 9},
		"udp/tcp":                             {Name: "udp", Protocol: "tcp"},
		"range=voice":                         {Range: "voice"},
		",range=voice":                        {Range: "voice"},
		"rtp/udp,range=voice,count=2,align=2": {Name: "rtp", Protocol: "udp", Range: "voice", Count: 2, Align: 2},
		"a, hostip=::1, containerPort=80":     {Name: "a", HostIP: "::1", ContainerPort: 80},
		"name=80,portPolicy=None":             {Name: "80", PortPolicy: api.None},
	} {
		var got portsFlag
		if err := got.Set(text); err != nil || got[0] != want {
			t.Errorf("%q: got %+v and %v, want %+v", text, got, err, want)
		}
	}
}

func TestPortsFlagRefusals(t *testing.T) {
	for text, says := range map[string]string{
		"65536":          "hostPort must be a number",
		"7000-7010":      "hostPort must be a number",
		"a:b":            "hostPort must be a number",
		"8080:80":        "containerPort=",
		"a:":             "lacks a value",
		"a/":             "lacks a value",
		"a,b":            "lacks a value",
		"a,count=0":      "count must be a number",
		"a,size=2":       `no field "size"`,
		"a:1,hostport=2": "given twice",
	} {
		if err := new(portsFlag).Set(text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got the error %v, want one with %s", text, err, says)
		}
	}
}
