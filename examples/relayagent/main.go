// Relayagent holds a pair of UDP ports for each call of a media relay, and
// agrees with portd again after a crash. Signalling tells it of calls:
//
//	PUT /calls/ID      answers the RTP port; RTCP has the next
//	DELETE /calls/ID   ends the call
//
// The calls outlive the agent. Here they are files in a directory; a real
// agent would ask its relay. It reads PORTD_ADDR, PORTD_CA_CERT and PORTD_TOKEN.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/portd/portd/client"
)

func main() {
	var a agent
	listen := flag.String("listen", "127.0.0.1:8100", "`address` to listen on for signalling")
	flag.StringVar(&a.node, "node", "n1", "`name` of this machine")
	flag.StringVar(&a.calls.dir, "calls", "calls", "`directory` of the calls in progress")
	flag.DurationVar(&a.ttl, "ttl", 5*time.Minute, "how long calls keep their ports without an agent")
	flag.Parse()

	addrs := strings.Split(cmp.Or(os.Getenv("PORTD_ADDR"), client.DefaultAddr), ",")
	trust, err := client.LoadCACert(os.Getenv("PORTD_CA_CERT"))
	if err != nil {
		log.Fatal(err)
	}
	if a.portd, err = client.New(client.Config{Addrs: addrs, TLS: trust, Token: os.Getenv("PORTD_TOKEN")}); err != nil {
		log.Fatal(err)
	}
	if err := os.MkdirAll(a.calls.dir, 0o700); err != nil {
		log.Fatal(err)
	}
	for err := a.sync(context.Background()); err != nil; err = a.sync(context.Background()) {
		log.Print("cannot sync: ", err)
		time.Sleep(time.Second)
	}
	go func() {
		for range time.Tick(a.ttl / 3) {
			if err := a.renew(context.Background()); err != nil {
				log.Print("cannot renew: ", err)
			}
		}
	}()

	http.HandleFunc("PUT /calls/{id}", func(w http.ResponseWriter, r *http.Request) {
		if port, err := a.begin(r.Context(), r.PathValue("id")); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, port) // signalling asks again if this is lost
		}
	})
	http.HandleFunc("DELETE /calls/{id}", func(w http.ResponseWriter, r *http.Request) {
		if err := a.end(r.Context(), r.PathValue("id")); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	server := http.Server{Addr: *listen, ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
