package api

import (
	"crypto/x509"
	"encoding/base64"
	"net/url"
)

const (
	maxURLBytes      = 4 << 10
	maxCABundleBytes = 512 << 10
)

// WebhookPolicy asks a service of the user's own, in Agones's wire format.
type WebhookPolicy struct {
	// URL must be on a host that portd serve --webhook-allow names.
	URL string `json:"url"`
	// CABundle has the authorities to trust in place of the system's: PEM, as it is or in base64.
	CABundle string `json:"caBundle,omitzero"`
}

// Authorities returns the certificates of CABundle, or nil if it has none.
func (w *WebhookPolicy) Authorities() *x509.CertPool {
	pem, err := base64.StdEncoding.DecodeString(w.CABundle)
	if err != nil {
		pem = []byte(w.CABundle)
	}
	if pool := x509.NewCertPool(); pool.AppendCertsFromPEM(pem) {
		return pool
	}
	return nil
}

func (w *WebhookPolicy) check() *Error {
	u, err := url.Parse(w.URL)
	switch {
	case err != nil || len(w.URL) > maxURLBytes || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return Invalidf("url", "%.256q must be an http or https URL of at most %d bytes", w.URL, maxURLBytes)
	case len(w.CABundle) > maxCABundleBytes:
		return Invalidf("caBundle", "is %d bytes long; the limit is %d", len(w.CABundle), maxCABundleBytes)
	case w.CABundle != "" && w.Authorities() == nil:
		return Invalidf("caBundle", "must hold PEM certificates, as they are or in base64")
	}
	return nil
}

// WebhookReview is what portd posts to a webhook, with a Request, and what the
// webhook answers, with a Response.
type WebhookReview struct {
	Request  *WebhookRequest  `json:"request"`
	Response *WebhookResponse `json:"response"`
}

// WebhookRequest describes the set to be scaled.
type WebhookRequest struct {
	UID  string `json:"uid"`
	Name string `json:"name"`
	// Namespace is the set's, or else "default". Labels and Annotations are the set's own.
	Namespace   string            `json:"namespace"`
	Labels      Labels            `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Status      SetStatus         `json:"status"`
}

// WebhookResponse is a webhook's decision.
type WebhookResponse struct {
	// UID is that of the request. portd does not compare them.
	UID string `json:"uid"`
	// Scale must be true, or nothing changes.
	Scale *bool `json:"scale"`
	// Replicas defaults to 0.
	Replicas *int `json:"replicas,omitzero"`
}
