package client

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/portd/portd/internal/textfile"
)

// maxCACertBytes is many times the bundle of all public authorities.
const maxCACertBytes = 32 << 20

// LoadCACert returns a [Config.TLS] that trusts the authorities in a PEM file, such as
// the api.pem of portd keygen. For an empty path, as from an unset PORTD_CA_CERT, it returns nil.
func LoadCACert(path string) (config *tls.Config, _ error) {
	if path == "" {
		return config, nil
	}
	certificates, err := textfile.ReadFile(path, maxCACertBytes)
	if err != nil {
		return nil, err
	}
	config = &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s has no PEM certificate", path)
	}
	return config, nil
}
