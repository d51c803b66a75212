package autoscale

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
)

const (
	webhookTimeout = 15 * time.Second
	maxAnswerBytes = 1 << 20
)

// webhooks calls users' services. It reuses no connections: calls are seconds apart, and each
// may trust different certificate authorities.
type webhooks struct {
	// allowed are the HOST:PORT addresses that may be called.
	allowed []string
	timeout time.Duration
}

func (w webhooks) ask(ctx context.Context, hook *api.WebhookPolicy, set api.Set) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	request := api.WebhookRequest{
		UID: object.NewUID(), Name: set.Name, Namespace: cmp.Or(set.Namespace, api.DefaultNamespace),
		Labels: set.Labels, Annotations: set.Annotations, Status: set.Status,
	}
	answer, err := w.post(ctx, hook, api.WebhookReview{Request: &request})
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return result{}, fmt.Errorf("the webhook did not answer within %v", w.timeout)
	case err != nil:
		return result{}, err
	}
	return readAnswer(answer, *set.Replicas)
}

func (w webhooks) post(ctx context.Context, hook *api.WebhookPolicy, review api.WebhookReview) ([]byte, error) {
	body, err := json.Marshal(review)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{
		Transport: &http.Transport{
			DialContext:            w.dial,
			TLSClientConfig:        &tls.Config{RootCAs: hook.Authorities()},
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: maxAnswerBytes,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections() // also ends a dial or a handshake, which outlives its request

	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the webhook cannot be called: %w", stableCause(errors.Unwrap(err)))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, badStatus(response.StatusCode)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the webhook's answer broke off: %w", stableCause(err))
	case len(answer) > maxAnswerBytes:
		return nil, fmt.Errorf("the webhook's answer is over %d MiB", maxAnswerBytes>>20)
	default:
		return answer, nil
	}
}

// dial checks the address that it really connects to, however the URL spelled it.
func (w webhooks) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !slices.ContainsFunc(w.allowed, func(allowed string) bool { return sameAddress(allowed, address) }) {
		return nil, fmt.Errorf("%s is not allowed; add it to --webhook-allow on every member", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// sameAddress resolves no name, since what a name points to can change.
func sameAddress(a, b string) bool {
	parsedA, errA := netip.ParseAddrPort(a)
	parsedB, errB := netip.ParseAddrPort(b)
	return errA == nil && errB == nil && parsedA == parsedB || strings.EqualFold(a, b)
}

// stableCause strips an error of what differs from call to call, such as local ports and the
// time, so that a repeat does not add an event.
func stableCause(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the name %s does not resolve", lookup.Name)
	}
	if socket, ok := errors.AsType[*net.OpError](err); ok {
		return socket.Err
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return errors.New("its certificate has expired, or is not valid yet")
	}
	return err
}

func badStatus(status int) error {
	if status/100 == 3 {
		return fmt.Errorf("the webhook answered with status %d; a redirect is not followed", status)
	}
	return fmt.Errorf("the webhook answered with status %d, not 200", status)
}

func readAnswer(answer []byte, replicas int) (result, error) {
	// This is not an api.WebhookReview, so that a request which the hook echoes cannot fail the
	// decoding.
	var review struct {
		Response *api.WebhookResponse `json:"response"`
	}
	if err := json.Unmarshal(answer, &review); err != nil {
		return result{}, fmt.Errorf("the webhook's answer is not the JSON of a review: %w", err)
	}
	response := review.Response
	if response == nil {
		return result{}, errors.New("the webhook's answer has no response")
	}
	// A hook in Go may leave out false and 0.
	scale, wanted := *cmp.Or(response.Scale, new(false)), *cmp.Or(response.Replicas, new(0))
	switch {
	case !scale:
		return result{replicas: replicas, keep: true}, nil
	case wanted < 0 || wanted > api.MaxReplicas:
		return result{}, fmt.Errorf("the webhook's response.replicas must be from 0 to %d", api.MaxReplicas)
	default:
		return result{replicas: wanted}, nil
	}
}
