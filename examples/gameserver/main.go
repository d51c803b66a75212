// Gameserver is the least that a game server under portd agent can be: it binds its port, and
// exits with 0 when its match is over. Under --agones-sdk it also says when it is Ready, sends
// health pings, and tells portd who is playing: see sdk.go.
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
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:"+os.Getenv("PORT"), "UDP `address` to listen on")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	socket, err := net.ListenPacket("udp", listen)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	log.Printf("%s listens on %v", os.Getenv("PORTD_SERVER"), socket.LocalAddr())
	if sdkPort != "" {
		go sendPings()
		if _, err := callSDK("/ready", ""); err != nil {
			return err
		}
	}

	packet := make([]byte, 256)
	for {
		size, from, err := socket.ReadFrom(packet)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		verb, player, _ := strings.Cut(strings.TrimSpace(string(packet[:size])), " ")
		if _, err := socket.WriteTo([]byte(answer(verb, player)+"\n"), from); err != nil {
			log.Print(err)
		}
		if verb == "END" {
			return nil
		}
	}
}

func answer(verb, player string) string {
	var players []string
	var err error
	switch {
	case verb == "END":
		return "game over"
	case verb == "JOIN" && player != "":
		players, err = callSDK("/v1beta1/lists/players:addValue", player)
	case verb == "LEAVE" && player != "":
		players, err = callSDK("/v1beta1/lists/players:removeValue", player)
	default:
		return "this is " + os.Getenv("PORTD_SERVER")
	}
	if err != nil {
		return "refused: " + err.Error()
	}
	return "playing: " + strings.Join(players, ", ")
}
