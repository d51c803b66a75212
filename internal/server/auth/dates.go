package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// checkDates refuses a certificate that no client would accept at this time:
// one that is outside its dates, or that comes with an issuer that is.
// It looks no further up the chain, where clients may have another path to a root.
func checkDates(pair *tls.Certificate, now time.Time) error {
	if err := checkPeriod("the certificate", pair.Leaf, now); err != nil {
		return err
	}
	var problem error
	for _, issuer := range issuersIn(pair) {
		problem = checkPeriod("the certificate of its issuer", issuer, now)
		if problem == nil {
			break
		}
	}
	return problem
}

// expiryOf returns the time after which [checkDates] refuses a certificate for good.
func expiryOf(pair *tls.Certificate) time.Time {
	issuers := issuersIn(pair)
	if len(issuers) == 0 {
		return pair.Leaf.NotAfter
	}
	byEnd := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	return slices.MinFunc([]*x509.Certificate{pair.Leaf, slices.MaxFunc(issuers, byEnd)}, byEnd).NotAfter
}

// issuersIn returns the certificates of a chain that have the name of its leaf's issuer.
func issuersIn(pair *tls.Certificate) (issuers []*x509.Certificate) {
	for _, encoded := range pair.Certificate {
		issuer, err := x509.ParseCertificate(encoded)
		if err == nil && bytes.Equal(issuer.RawSubject, pair.Leaf.RawIssuer) {
			issuers = append(issuers, issuer)
		}
	}
	return issuers
}

func checkPeriod(what string, certificate *x509.Certificate, now time.Time) error {
	format := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	switch {
	case now.After(certificate.NotAfter):
		return fmt.Errorf("%s expired at %s, and it is now %s; renew it", what, format(certificate.NotAfter), format(now))
	case now.Before(certificate.NotBefore):
		return fmt.Errorf("%s is not valid until %s, and it is now %s; wait, or set the clock", what, format(certificate.NotBefore), format(now))
	default:
		return nil
	}
}
