// Package access tests tokens, TLS, the browser guards and the limits on load,
// against the real binary.
package access
