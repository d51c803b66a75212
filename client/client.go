// Package client is the Go client of portd's HTTP API.
//
// # Errors
//
// A refusal is an [*api.Error], whose code errors.Is can test. A request that
// got no answer is one too: [api.ErrUnavailable] if it certainly changed
// nothing, and [api.ErrOutcomeUnknown] if it may have. It also wraps its cause,
// such as the context's error.
//
// # Retries
//
// Of several members, a request goes to one that has just answered, so one that
// hangs costs a quarter of a second. Renewals and heartbeats go to further
// members while they have no answer.
//
// A request that was certainly not applied is sent again, to the next member,
// until its context or [Config.RetryFor] ends. One whose outcome is unknown is
// sent again only if that is safe. It is not for a free without a serial, a
// batch that has one, or a forced delete: each could end a newer lease. Nor is
// it for a claim without an id, or a counter's action without a version. If a
// repeated free or delete reports false, its first attempt may have done the work.
//
// # Concurrent calls
//
// Goroutines should share one [Client]. It sends their allocates and frees in
// batches, shard by shard and to the shard's leader, and merges their renewals
// for one node. A lone call goes out at once, and each call keeps its own
// context, error and retries.
package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/address"
)

// DefaultAddr is where portd listens unless it is told otherwise.
const DefaultAddr = "127.0.0.1:4770"

const (
	defaultRetryFor = 10 * time.Second
	// A member answers within 5 s. One that takes a second more has hung.
	answerTimeout = 6 * time.Second
	dialTimeout   = 3 * time.Second
	// idleConnections to each member let that many goroutines keep their own.
	idleConnections = 1024
	// idleTimeout is short so that the client closes a connection first. A
	// request that crosses a member's close has an unknown outcome.
	idleTimeout = 30 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	// Addrs are members, each as HOST:PORT or a URL. The default is [DefaultAddr].
	Addrs []string
	// Token is sent with every request, if it is given.
	Token string
	// TLS, if given, makes addresses without a scheme HTTPS, and says whom to
	// trust. An https URL alone trusts the system's authorities.
	TLS *tls.Config
	// HTTPClient is optional, and has TLS settings of its own.
	// A Timeout of its own would cut waits and watches short.
	HTTPClient *http.Client
	// RetryFor is how long a request is retried, beyond its own wait. The default
	// is 10 s. If it is negative, each member is tried once.
	RetryFor time.Duration
	// Batching has no effect.
	//
	// Deprecated: the client batches whenever that pays.
	Batching bool
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	members  []*member
	http     *http.Client
	retryFor time.Duration
	// authorize adds the token. Within a func, printing the client does not show it.
	authorize func(http.Header)
	// preferred is the index of the member that requests start with.
	preferred atomic.Int64
	// created is the time from which all KeepAlives count their intervals.
	created time.Time

	shards shardMap
	// batches has the id of a shard as its key.
	batches  *combiner[int, batchOp]
	renewals *combiner[renewalKey, api.RenewRequest]
}

// sharedHTTP lets short-lived clients share connections, so none needs closing.
var sharedHTTP = newHTTP(nil)

func newHTTP(config *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			TLSClientConfig:     config,
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSHandshakeTimeout: dialTimeout,
			MaxIdleConnsPerHost: idleConnections,
			IdleConnTimeout:     idleTimeout,
		},
		// portd never redirects, and to follow one would turn a write into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// New returns a client. It does not contact the cluster.
func New(config Config) (*Client, error) {
	c := &Client{http: cmp.Or(config.HTTPClient, sharedHTTP), retryFor: cmp.Or(config.RetryFor, defaultRetryFor), created: time.Now()}
	c.shards.client = c
	c.batches = newCombiner[int](c, batchFormat)
	c.renewals = newCombiner[renewalKey](c, renewalFormat)
	if strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token has a space, or a character that is not printable ASCII")
	}
	c.authorize = func(header http.Header) {
		if config.Token != "" {
			header.Set("Authorization", "Bearer "+config.Token)
		}
	}
	if config.TLS != nil {
		c.http = cmp.Or(config.HTTPClient, newHTTP(config.TLS.Clone()))
	}
	if len(config.Addrs) == 0 {
		config.Addrs = []string{DefaultAddr}
	}
	for i, addr := range config.Addrs {
		base, err := address.Parse(addr, config.TLS != nil)
		if err != nil {
			return nil, err
		}
		c.members = append(c.members, &member{index: i, url: base.String(), hostPort: address.HostPort(base)})
	}
	return c, nil
}
