// Package address parses the addresses by which users name a cluster's members:
// HOST:PORT, or an HTTP URL. It runs in the client and in commands.
package address

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// WithScheme returns addr unchanged if it has a scheme. Otherwise it adds
// https:// if the caller is configured for TLS, and http:// if not.
func WithScheme(addr string, useTLS bool) string {
	switch {
	case strings.Contains(addr, "://"):
		return addr
	case useTLS:
		return "https://" + addr
	}
	return "http://" + addr
}

// Parse returns the base URL of a member, without a trailing slash.
// It chooses a missing scheme as [WithScheme] does.
func Parse(addr string, useTLS bool) (*url.URL, error) {
	trimmed := strings.TrimRight(strings.TrimSpace(addr), "/")
	u, err := url.Parse(WithScheme(trimmed, useTLS))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the address %q is neither a HOST:PORT nor an HTTP URL", addr)
	}
	return u, nil
}

// HostPort returns the HOST:PORT to dial for a URL from [Parse].
// A URL without a port gets the default port of its scheme.
func HostPort(u *url.URL) string {
	defaultPort := "80"
	if u.Scheme == "https" {
		defaultPort = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
}
