package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// maxFileBytes has room for a token on each of 200,000 nodes.
const maxFileBytes = 32 << 20

// Files are the paths of a member's secrets. Any may be empty. Errors name them by their flags.
type Files struct {
	Tokens, TLSCert, TLSKey, ClusterCert string
}

// Secrets is what a member's Files last held that was good. It is safe for concurrent use.
type Secrets struct {
	files   Files
	tokens  atomic.Pointer[Tokens]
	api     atomic.Pointer[tls.Certificate]
	cluster atomic.Pointer[tls.Config]
}

// Load reads the files.
func Load(files Files) (*Secrets, error) {
	s := &Secrets{files: files}
	return s, s.Reload()
}

// Reload reads the files again. For one that is bad it keeps what it had.
func (s *Secrets) Reload() error {
	return errors.Join(
		reload(&s.tokens, "--token-file", s.files.Tokens, func(text []byte) (*Tokens, error) {
			tokens, err := ParseTokens(string(text))
			return &tokens, err
		}),
		reload(&s.api, "--tls-cert", s.files.TLSCert, func(certificate []byte) (*tls.Certificate, error) {
			key, err := readFile(s.files.TLSKey)
			if err != nil {
				return nil, fmt.Errorf("its --tls-key: %w", err)
			}
			pair, err := tls.X509KeyPair(certificate, key)
			return &pair, err
		}),
		reload(&s.cluster, "--cluster-cert", s.files.ClusterCert, parseClusterCert),
	)
}

func reload[T any](into *atomic.Pointer[T], flag, path string, parse func([]byte) (*T, error)) error {
	if path == "" {
		return nil
	}
	content, err := readFile(path)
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

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxFileBytes>>20)
	}
	return bytes.TrimPrefix(content, []byte("\uFEFF")), err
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

// ClusterTLS returns what either end of a new peer connection uses, or nil for plain TCP.
func (s *Secrets) ClusterTLS() *tls.Config { return s.cluster.Load() }
