package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/client"
)

// A token has no flag, which every user of the machine could read.
const tokenVariable = "PORTD_TOKEN"

type tokenKey struct{}

// takeToken moves the token out of the environment, so that no child inherits it.
func takeToken(ctx context.Context) context.Context {
	defer os.Unsetenv(tokenVariable)
	return context.WithValue(ctx, tokenKey{}, strings.TrimSpace(os.Getenv(tokenVariable)))
}

// newClient returns a client for a command that has [addAddrFlag].
func newClient(command *cobra.Command, retryFor time.Duration) (*client.Client, error) {
	config := client.Config{Addrs: addrsOf(command), RetryFor: retryFor}
	config.Token, _ = command.Root().Context().Value(tokenKey{}).(string)

	path, _ := command.Flags().GetString("ca-cert")
	if !command.Flags().Changed("ca-cert") {
		path = strings.TrimSpace(os.Getenv(variableOf("ca-cert")))
	}
	if path != "" {
		certificates, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--ca-cert: %w", err)
		}
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !config.TLS.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(certificates), "\uFEFF"))) {
			return nil, fmt.Errorf("--ca-cert %s has no PEM certificate", path)
		}
	}
	return client.New(config)
}
