package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"time"
)

// clusterName stands for every member: one certificate says "of this cluster",
// and the greeting that follows says which.
const clusterName = "portd-cluster"

// NewClusterCert returns the PEM that the members of a cluster share: a
// certificate that signs itself, and its key. It is valid at any time, so that
// neither its age nor a wrong clock can split a cluster.
func NewClusterCert() ([]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: clusterName},
		DNSNames:    []string{clusterName},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), err
}

// parseClusterCert shows the file's first certificate, and trusts all that it
// has. With two in the file, a cluster can change from one to the other while it runs.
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
