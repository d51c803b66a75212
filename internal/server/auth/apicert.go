package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	// numeric matches a mistyped IPv4 address, which would pass for a name.
	numeric = regexp.MustCompile(`^[0-9.]+$`)
)

// APIHosts are the names and addresses that a certificate for the API is valid for.
type APIHosts struct {
	names     []string
	addresses []netip.Addr
}

// ParseAPIHosts reads host names and IP addresses. It adds those of loopback,
// so that commands on a member's own machine need no address.
func ParseAPIHosts(hosts []string) (parsed APIHosts, _ error) {
	for _, host := range slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"}) {
		name := strings.TrimSuffix(strings.ToLower(host), ".")
		address, err := netip.ParseAddr(strings.Trim(host, "[]"))
		switch {
		case err == nil && address.IsUnspecified():
			return parsed, fmt.Errorf("%s is no address that a client can use; give those under which clients reach the members", host)
		case err == nil && !slices.Contains(parsed.addresses, address):
			parsed.addresses = append(parsed.addresses, address)
		case err == nil:
		case !hostName.MatchString(name) || numeric.MatchString(name):
			return parsed, fmt.Errorf("%q is neither a host name nor an IP address; leave out any scheme or port", host)
		case !slices.Contains(parsed.names, name):
			parsed.names = append(parsed.names, name)
		}
	}
	return parsed, nil
}

// NewAPICert returns a certificate for the API that signs itself, and its key, as PEM.
func NewAPICert(hosts APIHosts) (certificate, key []byte, _ error) {
	// Browsers take no Ed25519 certificate.
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	// Libraries look an authority up by its name, so that differs from one certificate to the next.
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "portd API " + rand.Text()[:8]},
		DNSNames:    hosts.names,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, address := range hosts.addresses {
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	return selfSign(template, private)
}
