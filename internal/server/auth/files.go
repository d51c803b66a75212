package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/textfile"
)

// maxFileBytes has room for a token on each of 200,000 nodes.
const maxFileBytes = 32 << 20

// Files are the paths of a member's secrets. Any may be empty. Errors name them by their flags.
type Files struct {
	Tokens, TLSCert, TLSKey, ClusterCert, AllocatorClientCA string
}

// Secrets holds the last valid content of a member's Files. It is safe for concurrent use.
type Secrets struct {
	files   Files
	log     *slog.Logger
	tokens  atomic.Pointer[Tokens]
	api     atomic.Pointer[tls.Certificate]
	cluster atomic.Pointer[tls.Config]
	// allocatorClients are the authorities of the allocator's clients.
	allocatorClients atomic.Pointer[authorities]
	reloadFailed     atomic.Bool
}

// Load reads the files. It logs a warning for what is unsafe but works, such as a short token.
func Load(files Files, log *slog.Logger) (*Secrets, error) {
	s := &Secrets{files: files, log: log}
	return s, s.Reload()
}

// Reload reads the files again. For one that is bad it keeps what it had.
func (s *Secrets) Reload() error {
	err := errors.Join(
		reload(&s.tokens, "--token-file", s.files.Tokens, s.parseTokens),
		reload(&s.api, "--tls-cert", s.files.TLSCert, func(certificate []byte) (*tls.Certificate, error) {
			key, err := textfile.ReadFile(s.files.TLSKey, maxFileBytes)
			if err != nil {
				return nil, fmt.Errorf("its --tls-key: %w", err)
			}
			pair, err := tls.X509KeyPair(certificate, key)
			if err != nil {
				return nil, err
			}
			return &pair, checkDates(&pair, time.Now())
		}),
		reload(&s.cluster, "--cluster-cert", s.files.ClusterCert, parseClusterCert),
		reload(&s.allocatorClients, "--allocator-client-ca", s.files.AllocatorClientCA, parseAuthorities),
	)
	s.reloadFailed.Store(err != nil)
	return err
}

func (s *Secrets) parseTokens(text []byte) (*Tokens, error) {
	tokens, short, err := ParseTokens(string(text))
	if len(short) > 0 {
		s.log.Warn(fmt.Sprintf("a token of under %d characters is short enough to guess; make one with: openssl rand -hex 24", shortToken),
			"file", s.files.Tokens, "line", short[0], "shortTokens", len(short))
	}
	return &tokens, err
}

func reload[T any](into *atomic.Pointer[T], flag, path string, parse func([]byte) (*T, error)) error {
	if path == "" {
		return nil
	}
	content, err := textfile.ReadFile(path, maxFileBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	parsed, err := parse(content)
	if err != nil {
		return fmt.Errorf("%s %s: %w", flag, path, err)
	}
	into.Store(parsed)
	return nil
}

// Tokens returns nil if the API needs none.
func (s *Secrets) Tokens() Tokens {
	if tokens := s.tokens.Load(); tokens != nil {
		return *tokens
	}
	return nil
}

// APITLS returns what the API is served with, or nil for plain HTTP. It follows reloads.
func (s *Secrets) APITLS() *tls.Config {
	if s.api.Load() == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.api.Load(), nil }}
}

// AllocatorClients returns the authorities of the allocator's clients, or nil if those need no certificate.
func (s *Secrets) AllocatorClients() *x509.CertPool {
	if clients := s.allocatorClients.Load(); clients != nil {
		return clients.pool
	}
	return nil
}

// ClusterTLS returns what either end of a new peer connection uses, or nil for plain TCP.
func (s *Secrets) ClusterTLS() *tls.Config { return s.cluster.Load() }
