package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/address"
)

// tokenVariable is the only way to give a token. A flag would show in ps to every user of the machine.
const tokenVariable = "PORTD_TOKEN"

type tokenKey struct{}

// takeToken moves the token out of the environment, so that no child inherits it.
func takeToken(ctx context.Context) context.Context {
	defer os.Unsetenv(tokenVariable)
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if token != "" {
		hideEnvironment()
	}
	return context.WithValue(ctx, tokenKey{}, token)
}

func caCertOf(command *cobra.Command) string {
	if path, _ := command.Flags().GetString("ca-cert"); command.Flags().Changed("ca-cert") {
		return path
	}
	return strings.TrimSpace(os.Getenv(variableOf("ca-cert")))
}

// passOnTLS prepares a child process to reach the cluster. With --ca-cert, it returns the
// addresses as https URLs and sets PORTD_CA_CERT to an absolute path.
func passOnTLS(command *cobra.Command, addrs []string) ([]string, error) {
	if caCertOf(command) == "" {
		return addrs, nil
	}
	for i, addr := range addrs {
		addrs[i] = address.WithScheme(addr, true)
	}
	path, err := filepath.Abs(caCertOf(command))
	return addrs, errors.Join(err, os.Setenv(variableOf("ca-cert"), path))
}

// newClient returns a client for a command that has [addAddrFlag].
func newClient(command *cobra.Command, retryFor time.Duration) (*client.Client, error) {
	config, err := clientConfig(command, retryFor)
	if err != nil {
		return nil, err
	}
	return client.New(config)
}

func clientConfig(command *cobra.Command, retryFor time.Duration) (_ client.Config, err error) {
	config := client.Config{Addrs: addrsOf(command), RetryFor: retryFor}
	config.Token, _ = command.Root().Context().Value(tokenKey{}).(string)
	if config.TLS, err = client.LoadCACert(caCertOf(command)); err != nil {
		return config, fmt.Errorf("--ca-cert: %w", err)
	}
	return config, nil
}

func withTrustHint(err error) error {
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("%w; name its authority with --ca-cert", err)
	}
	return err
}
