// Gameserver is the least that a game server under portd agent can be: it binds
// its port, and exits with 0 when its match is over. It also tells portd who is
// playing, which is optional.
//
// It answers each UDP packet:
//
//	JOIN NAME    adds a player
//	LEAVE NAME   removes one
//	END          ends the match
//	other text   gets the server's name
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// playersList is a list of the set's template.
const playersList = "players"

type game struct {
	portd     *client.Client
	set, name string
}

func main() {
	listen := flag.String("listen", "127.0.0.1:"+os.Getenv("PORT"), "UDP `address` to listen on")
	reportReady := flag.Bool("report-ready", false, "report Ready, for portd agent --ready=self")
	flag.Parse()
	if err := run(*listen, *reportReady); err != nil {
		log.Fatal(err)
	}
}

func run(listen string, reportReady bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	trust, err := client.LoadCACert(os.Getenv("PORTD_CA_CERT"))
	if err != nil {
		return err
	}
	portd, err := client.New(client.Config{Addrs: strings.Split(os.Getenv("PORTD_ADDR"), ","), TLS: trust, Token: os.Getenv("GAME_TOKEN")})
	if err != nil {
		return fmt.Errorf("run this under portd agent, which sets PORTD_ADDR: %w", err)
	}
	g := game{portd, os.Getenv("PORTD_SET"), os.Getenv("PORTD_SERVER")}

	socket, err := net.ListenPacket("udp", listen)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	log.Printf("%s listens on %v", g.name, socket.LocalAddr())
	if reportReady {
		if _, err := portd.ChangeServer(ctx, g.set, g.name, api.ServerChange{State: api.ServerReady}); err != nil {
			return err
		}
	}
	return g.serve(ctx, socket)
}

func (g game) serve(ctx context.Context, socket net.PacketConn) error {
	packet := make([]byte, 256)
	for {
		size, from, err := socket.ReadFrom(packet)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		verb, player, _ := strings.Cut(strings.TrimSpace(string(packet[:size])), " ")
		if _, err := socket.WriteTo([]byte(g.answer(ctx, verb, player)+"\n"), from); err != nil {
			log.Print(err)
		}
		if verb == "END" {
			return nil
		}
	}
}

func (g game) answer(ctx context.Context, verb, player string) string {
	var change api.ListChange
	switch {
	case verb == "END":
		return "game over"
	case verb == "JOIN" && player != "":
		change.AddValues = []string{player}
	case verb == "LEAVE" && player != "":
		change.DeleteValues = []string{player}
	default:
		return "this is " + g.name
	}
	server, err := g.portd.ChangeServer(ctx, g.set, g.name, api.ServerChange{Lists: map[string]api.ListChange{playersList: change}})
	if verb == "JOIN" && errors.Is(err, api.ErrConflict) {
		return "the match is full"
	} else if err != nil {
		log.Print(err)
		return "try again"
	}
	return "playing: " + strings.Join(server.Lists[playersList].Values, ", ")
}
