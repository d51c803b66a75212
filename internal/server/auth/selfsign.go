package auth

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// selfSign returns a certificate and its key as PEM. It is valid at any time, so
// that neither its age nor a wrong clock can stop a cluster. It is no authority,
// so whoever trusts it trusts only the names in it.
func selfSign(template *x509.Certificate, private crypto.Signer) (certificate, key []byte, err error) {
	template.NotBefore, template.NotAfter = time.Unix(0, 0), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}
