package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// cannedMember stands in for portd, so that the examples run anywhere.
func cannedMember(status int, answer string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}))
}

func cannedCluster(status int, answer string) (_ *client.Client, stop func()) {
	server := cannedMember(status, answer)
	c, err := client.New(client.Config{Addrs: []string{server.URL}})
	if err != nil {
		log.Fatal(err)
	}
	return c, server.Close
}

// A request that one member cannot serve goes to the next.
func Example() {
	cutOff := cannedMember(503, `{"error":{"code":"unavailable","message":"the shard has no leader"}}`)
	defer cutOff.Close()
	healthy := cannedMember(200, `{"node":"n1","id":"web","serial":1,"ports":[{"protocol":"TCP","hostPort":7000}]}`)
	defer healthy.Close()

	c, err := client.New(client.Config{Addrs: []string{cutOff.URL, healthy.URL}})
	if err != nil {
		fmt.Println(err)
		return
	}
	lease, err := c.Allocate(context.Background(), api.AllocateRequest{Node: "n1", ID: "web", Ports: []api.Port{{}}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(lease.ID, "has port", lease.Ports[0].HostPort)
	// Output: web has port 7000
}

func ExampleClient_Claim() {
	c, stop := cannedCluster(200, `{"name":"lobby-1","set":"lobby","state":"Allocated","address":"10.0.0.1","ports":[{"hostPort":7000}]}`)
	defer stop()

	// The id makes the claim safe to retry: it cannot take a second server.
	server, err := c.Claim(context.Background(), api.ClaimRequest{Sets: []string{"lobby"}, ID: "match-42"})
	switch {
	case errors.Is(err, api.ErrNoServerReady):
		fmt.Println("keep the players in the queue")
	case err != nil:
		fmt.Println(err)
	default:
		fmt.Println("send the players to", server.Address, "port", server.Ports[0].HostPort)
	}
	// Output: send the players to 10.0.0.1 port 7000
}

func ExampleClient_Allocate() {
	c, stop := cannedCluster(200, `{"node":"n1","id":"match-42","serial":17,"ports":[{"name":"game","protocol":"UDP","hostPort":7000}]}`)
	defer stop()

	lease, err := c.Allocate(context.Background(), api.AllocateRequest{
		Node:  "n1",
		ID:    "match-42",
		Ports: []api.Port{{Name: "game", Protocol: api.UDP}},
		TTL:   api.Duration(30 * time.Second),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("listen on", lease.Ports[0].HostPort)
	// Output: listen on 7000
}

func ExampleClient_Allocate_conflict() {
	c, stop := cannedCluster(409, `{"error":{"code":"port_conflict","message":"8080 is held","holder":"web"}}`)
	defer stop()

	_, err := c.Allocate(context.Background(), api.AllocateRequest{Node: "n1", ID: "proxy", Ports: []api.Port{{HostPort: 8080}}})
	if refusal, ok := errors.AsType[*api.Error](err); ok && errors.Is(err, api.ErrPortConflict) {
		fmt.Println("held by", refusal.Holder)
	}
	// Output: held by web
}

func ExampleClient_KeepAlive() {
	c, stop := cannedCluster(200, `{"renewed":0,"missing":["match-42"]}`)
	defer stop()
	lease := api.Lease{Node: "n1", ID: "match-42", TTL: api.Duration(30 * time.Second)} // from Allocate

	// work ends if the lease does.
	work, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() { cancel(c.KeepAlive(work, lease)) }()

	<-work.Done()
	fmt.Println(context.Cause(work))
	// Output: the lease has ended
}

func ExampleClient_Leases() {
	c, stop := cannedCluster(200, `{"items":[{"node":"n1","id":"match-42"},{"node":"n1","id":"match-43"}]}`)
	defer stop()

	for lease, err := range c.Leases(context.Background(), api.LeaseFilter{Node: "n1"}) {
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(lease.ID)
	}
	// Output:
	// match-42
	// match-43
}

func ExampleWatch() {
	c, stop := cannedCluster(200, `{"name":"match-42","state":"Bound","node":"n3","version":"9"}`)
	defer stop()

	var placement api.Placement
	for placement.State != api.Bound {
		var err error
		placement, err = c.Placement(context.Background(), "match-42", client.Watch(placement.Version, time.Minute))
		if err != nil {
			fmt.Println(err)
			return
		}
	}
	fmt.Println("on", placement.Node)
	// Output: on n3
}
