package auth

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"time"
)

// authorities are the certificates of a PEM file.
type authorities struct {
	pool *x509.CertPool
	// firstExpiry is when the first of them expires, and its clients are shut out.
	firstExpiry time.Time
}

// parseAuthorities passes over blocks that are no certificates, such as a key.
func parseAuthorities(text []byte) (*authorities, error) {
	all := &authorities{pool: x509.NewCertPool()}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue
		}
		all.pool.AddCert(certificate)
		if all.firstExpiry.IsZero() || certificate.NotAfter.Before(all.firstExpiry) {
			all.firstExpiry = certificate.NotAfter
		}
	}
	if all.firstExpiry.IsZero() {
		return nil, errors.New("it has no PEM certificate")
	}
	return all, nil
}
