package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func Example() {
	// These stand in for a member that is cut off, and for one that can answer.
	cutOff, member := httptest.NewServer(refusing(api.ErrUnavailable)), httptest.NewServer(refusing(api.ErrConflict))
	defer cutOff.Close()
	defer member.Close()

	c, err := client.New(client.Config{Addrs: []string{cutOff.URL, member.URL}})
	if err != nil {
		log.Print(err)
		return
	}
	switch removed, err := c.RemoveMember(context.Background(), "a"); {
	case errors.Is(err, api.ErrConflict):
		fmt.Println("the cluster cannot do without a")
	case err != nil:
		log.Print(err)
	default:
		fmt.Println("removed:", removed)
	}
	// Output: the cluster cannot do without a
}
