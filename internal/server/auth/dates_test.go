package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

func TestTheIssuersDatesCountToo(t *testing.T) {
	now := time.Now()
	public, private, err := ed25519.GenerateKey(nil)
	portdtest.NoError(t, err)
	issue := func(subject, issuer string, left time.Duration) []byte {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: subject}, NotAfter: now.Add(left)}
		return portdtest.Must(x509.CreateCertificate(rand.Reader, template, &x509.Certificate{Subject: pkix.Name{CommonName: issuer}}, public, private))(t)
	}
	leaf, current, expired := issue("api", "ca", time.Hour), issue("ca", "root", time.Hour), issue("ca", "root", -time.Hour)
	check := func(chain ...[]byte) error {
		return checkDates(&tls.Certificate{Certificate: chain, Leaf: portdtest.Must(x509.ParseCertificate(leaf))(t)}, now)
	}
	portdtest.Fails(t, check(leaf, expired), nil, "its issuer expired")
	portdtest.NoError(t, check(leaf))
	portdtest.NoError(t, check(leaf, expired, current))
	portdtest.NoError(t, check(leaf, current, issue("root", "older root", -time.Hour)))

	left := func(chain ...[]byte) time.Duration {
		return expiryOf(&tls.Certificate{Certificate: chain, Leaf: portdtest.Must(x509.ParseCertificate(leaf))(t)}).Sub(now).Round(time.Minute)
	}
	soon, late := issue("ca", "root", time.Minute), issue("ca", "root", 2*time.Hour)
	portdtest.Equal(t, "the time left", []time.Duration{left(leaf), left(leaf, soon), left(leaf, soon, late)}, []time.Duration{time.Hour, time.Minute, time.Hour})

	var file []byte
	for _, encoded := range [][]byte{late, []byte("no certificate"), soon, current} {
		file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encoded})...)
	}
	portdtest.Equal(t, "the time left of authorities", portdtest.Must(parseAuthorities(file))(t).firstExpiry.Sub(now).Round(time.Minute), time.Minute)
}
