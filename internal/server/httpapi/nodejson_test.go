package httpapi

import (
	"fmt"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestANodeWithManyRangesIsWrittenAsAnyOther(t *testing.T) {
	statusWith := func(used int) api.NodeStatus {
		status := api.NodeStatus{Ranges: map[string]api.RangeStatus{}}
		for i := range fewRanges + 1 {
			status.Ranges[fmt.Sprint("r", i)] = api.RangeStatus{Size: 10, Used: used, Free: 10 - used}
		}
		return status
	}
	var w nodeWriter
	idle := statusWith(0)
	for i, status := range []api.NodeStatus{idle, idle, statusWith(1), idle} {
		node := api.Node{Name: fmt.Sprint("n", i), Labels: api.Labels{"a": "{}"}, Sets: map[string]bool{}, Status: status, Version: "7"}
		var got, want fasthttp.RequestCtx
		portdtest.NoError(t, w.write(&got, node))
		portdtest.NoError(t, writeJSON(&want, &node))
		portdtest.Equal(t, "the answer", string(got.Response.Body()), string(want.Response.Body()))
		portdtest.Equal(t, "its type", string(got.Response.Header.ContentType()), "application/json")
	}
}
