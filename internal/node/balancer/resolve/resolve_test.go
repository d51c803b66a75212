package resolve

import (
	"context"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAnAddressOutlastsItsNameServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		lookups, r := 0, New()
		r.Lookup = func(context.Context, string, string) ([]netip.Addr, error) {
			lookups++
			return []netip.Addr{netip.MustParseAddr("::1"), netip.MustParseAddr("::ffff:127.0.0.2")}, failure
		}
		resolve := func() Address { return r.Resolve(t.Context(), []api.Backend{{Address: "n1.test"}})[0] }
		resolve()
		portdtest.Equal(t, "the address", resolve().IPs[0].String(), "127.0.0.2")
		portdtest.Equal(t, "the lookups", lookups, 1)

		time.Sleep(reuseFor)
		failure = &net.DNSError{IsTimeout: true}
		portdtest.Equal(t, "the address after a timeout", resolve().IPs[0].String(), "127.0.0.2")
		time.Sleep(reuseFor)
		failure = &net.DNSError{IsNotFound: true}
		portdtest.Fails(t, resolve().Err, failure)
	})
}
