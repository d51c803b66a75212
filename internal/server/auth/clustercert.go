package auth

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"
)

// clusterName is the name in every member's certificate. The certificate proves only that a
// peer belongs to the cluster; the peer's hello says which member it is.
const clusterName = "portd-cluster"

// NewClusterCert returns the PEM that the members of a cluster share: a
// certificate that signs itself, and its key.
func NewClusterCert() ([]byte, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	certificate, key, err := selfSign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: clusterName},
		DNSNames:    []string{clusterName},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, private)
	return slices.Concat(certificate, key), err
}

// parseClusterCert presents the file's first certificate, and trusts all that the file has.
// With two in the file, a cluster can rotate from one to the other while it runs.
func parseClusterCert(content []byte) (*tls.Config, error) {
	own, err := tls.X509KeyPair(content, content)
	if err == nil {
		err = own.Leaf.VerifyHostname(clusterName)
	}
	if err != nil {
		return nil, fmt.Errorf("it must be what portd keygen prints: %w", err)
	}
	own.Certificate = own.Certificate[:1]
	if err := checkDates(&own, time.Now()); err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(content)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{own},
		ServerName:             clusterName,
		RootCAs:                trusted,
		ClientCAs:              trusted,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true, // so that a certificate which was dropped lets nobody back in
	}, nil
}
