package nftables

import (
	"crypto/sha256"
	"fmt"
	"regexp"
)

// A table's name has at most 255 bytes, and a comment 128, which a service's name and UID share, or else a [holder].
const (
	maxClassBytes  = 249
	maxNameBytes   = 80
	maxUIDBytes    = 40
	maxSetBytes    = 100
	maxHolderBytes = 128
)

var notInAnIdentifier = regexp.MustCompile(`[^A-Za-z0-9./_-]`)

// plainText returns text that nft takes as a part of one word. Text that is not so already, or is
// too long, is altered and ends in a hash of itself, so that different texts stay different.
func plainText(text string, maxBytes int) string {
	plain := notInAnIdentifier.ReplaceAllString(text, "_")
	if plain == text && len(text) <= maxBytes {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	suffix := fmt.Sprintf("-%x", sum[:8])
	return plain[:min(len(plain), maxBytes-len(suffix))] + suffix
}

func tableName(class string) string {
	if class == "" {
		return "portd"
	}
	return "portd-" + plainText(class, maxClassBytes)
}

// shortName returns the name under which the table knows a service.
func shortName(service string) string { return plainText(service, maxNameBytes) }

// recordedSet returns a set's name if a comment can hold it as it is, and else "".
func recordedSet(set string) string {
	if plainText(set, maxSetBytes) != set {
		return ""
	}
	return set
}
