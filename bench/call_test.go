package bench

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

// caller sends any request to a daemon, cheaply enough to share its cores.
type caller struct{ *fasthttp.HostClient }

func newCaller(addr string) caller {
	return caller{&fasthttp.HostClient{Addr: addr, MaxIdemponentCallAttempts: 1}}
}

// call returns the body of a 200.
func (c caller) call(method, path, body string) (string, error) {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI("http://" + c.Addr + path)
	request.Header.SetMethod(method)
	request.SetBodyString(body)
	if err := c.Do(request, response); err != nil {
		return "", err
	}
	if response.StatusCode() != fasthttp.StatusOK {
		return "", fmt.Errorf("%s %s: %s", method, path, response.Body())
	}
	return string(response.Body()), nil
}

func (c caller) must(b *testing.B, method, path, body string) string {
	answer, err := c.call(method, path, body)
	if err != nil {
		b.Fatal(err)
	}
	return answer
}

// await waits until a GET's answer holds the given text.
func (c caller) await(b *testing.B, path, text string) {
	for deadline := time.Now().Add(time.Minute); !strings.Contains(c.must(b, "GET", path, ""), text); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%s never showed %s", path, text)
		}
	}
}

// together calls do for 0 to n-1, from the given number of goroutines.
func together(b *testing.B, clients, n int, do func(i int) error) {
	var next atomic.Int64
	var doing errgroup.Group
	for range clients {
		doing.Go(func() (err error) {
			for i := int(next.Add(1)); err == nil && i <= n; i = int(next.Add(1)) {
				err = do(i - 1)
			}
			return err
		})
	}
	if err := doing.Wait(); err != nil {
		b.Fatal(err)
	}
}

// scaled returns n, or a hundredth of it with -short.
func scaled(n int) int {
	if testing.Short() {
		return n / 100
	}
	return n
}
