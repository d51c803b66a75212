package bench

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/internal/cli/bench/load"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/server/auth"
)

// An op is a round in which each setting takes the load in turn, at C = 256. A
// figure is the median, over the rounds, of a rate to that of the same members unguarded.
func BenchmarkAccess(b *testing.B) {
	const token = "0123456789abcdef0123456789abcdef0123456789abcdef"
	pem := portdtest.Must(auth.NewClusterCert())(b)
	certificate, tokens := filepath.Join(b.TempDir(), "cluster.pem"), filepath.Join(b.TempDir(), "tokens")
	portdtest.NoError(b, os.WriteFile(certificate, pem, 0o600))
	portdtest.NoError(b, os.WriteFile(tokens, []byte(token+" agent n*\n"), 0o600))
	trusting := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "portd-cluster"}
	trusting.RootCAs.AppendCertsFromPEM(pem)

	for _, setting := range []struct {
		name    string
		members int
		dial    load.Dialer
		flags   []string
	}{
		{"tokens", 1, load.Portd{Token: token}.Dial, []string{"--token-file", tokens}},
		{"tokens+TLS", 1, load.Portd{Token: token, TLS: trusting}.Dial, []string{"--token-file", tokens, "--tls-cert", certificate, "--tls-key", certificate}},
		{"cluster-cert", 3, load.DialPortd, []string{"--cluster-cert", certificate}},
	} {
		b.Run(setting.name, func(b *testing.B) {
			plain, guarded := serveFor(b, setting.members, load.DialPortd), serveFor(b, setting.members, setting.dial, setting.flags...)
			var ratios []float64
			for b.Loop() {
				ratios = append(ratios, rateOf(b, guarded)/rateOf(b, plain))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "guarded/plain")
			b.ReportMetric(ratios[0], "lowest")
			b.ReportMetric(ratios[len(ratios)-1], "highest")
		})
	}
}

// serveFor starts a cluster, and returns the load to put on it.
func serveFor(b *testing.B, members int, dial load.Dialer, flags ...string) load.Config {
	config := load.Config{Dial: dial, Conns: 256, Duration: time.Duration(scaled(2000)) * time.Millisecond}
	if testing.Short() { // which runs beside the tests, so that any leader may be deposed
		config.Dial = func(ctx context.Context, addr string) (load.Conn, error) {
			conn, err := dial(ctx, addr)
			return load.Repeating(conn, load.IsFromElection), err
		}
	}
	c := portdtest.NewCluster(b, members, flags...)
	for _, m := range c {
		m.Start()
		config.Addrs = append(config.Addrs, m.Addr)
	}
	for _, m := range c {
		m.WaitLog("msg=serving")
	}
	return config
}

func rateOf(b *testing.B, config load.Config) float64 {
	return portdtest.Must(load.Run(b.Context(), config))(b).OpsPerSecond()
}
