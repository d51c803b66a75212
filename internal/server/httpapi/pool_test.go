package httpapi

import (
	"sync"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/apijson"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/server/auth"
)

func TestTheMemoryOfAnAllocateIsReusedUnlessItWaits(t *testing.T) {
	newMemory := spareAllocates.New
	t.Cleanup(func() { spareAllocates = sync.Pool{New: newMemory} })
	for body, want := range map[string]bool{
		`{"node":"n1","id":"a","ports":[{}]}`:             true,
		`{"node":"n1","id":"a","ports":[{}],"wait":"1s"}`: false,
	} {
		const tries = 50 // a pool may drop what it is given
		made := 0
		spareAllocates = sync.Pool{New: func() any {
			made++
			return new(apijson.Allocate)
		}}
		for range tries {
			var c fasthttp.RequestCtx
			c.Request.SetBodyString(body)
			// The refusal ends the request before it needs a cluster.
			c.SetUserValue(bearerKey{}, &auth.Bearer{Role: auth.Agent, Nodes: "other"})
			portdtest.Fails(t, new(handlers).serveAllocate(t.Context(), &c), api.ErrForbidden)
		}
		portdtest.Equal(t, "reuse after "+body, made < tries, want)
	}
}
