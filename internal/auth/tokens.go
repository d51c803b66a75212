package auth

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Tokens are the lines of a token file. They are kept by their hashes, so the
// time of a lookup tells nothing of any.
type Tokens map[[sha256.Size]byte]*Bearer

// Find returns the holder of a token, or nil.
func (t Tokens) Find(token []byte) *Bearer { return t[sha256.Sum256(token)] }

// ParseTokens reads lines of TOKEN ROLE [NODE-GLOB]. A word that starts with #
// begins a comment. Its errors quote nothing, as any word might be a token.
func ParseTokens(text string) (Tokens, error) {
	if strings.Contains(text, "\x00") {
		return nil, errors.New("it looks like UTF-16; save it as UTF-8")
	}
	tokens, number := Tokens{}, 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "").Replace(text)) {
		number++
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); comment >= 0 {
			words = words[:comment]
		}
		if len(words) == 0 {
			continue
		}
		bearer, err := parseLine(words)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		key := sha256.Sum256([]byte(words[0]))
		if earlier := tokens[key]; earlier != nil && *earlier != *bearer {
			return nil, fmt.Errorf("line %d: an earlier line gives its token other rights; make a token for each", number)
		}
		tokens[key] = bearer
	}
	if len(tokens) == 0 {
		return nil, errors.New("it has no token; write lines of TOKEN ROLE [NODE-GLOB]")
	}
	return tokens, nil
}

func parseLine(words []string) (*Bearer, error) {
	if len(words) < 2 || len(words) > 3 {
		return nil, errors.New("write TOKEN ROLE, or TOKEN agent NODE-GLOB")
	}
	bearer := &Bearer{Role: Role(strings.ToLower(words[1]))}
	if len(words) == 3 {
		bearer.Nodes = strings.ToLower(words[2])
	}
	switch _, globErr := path.Match(bearer.Nodes, ""); {
	case !slices.Contains(tokenRoles, bearer.Role):
		return nil, fmt.Errorf("the second word must be a role, one of %v", tokenRoles)
	case strings.ContainsFunc(words[0], func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) }):
		return nil, errors.New("the token has a character that is not printable ASCII")
	case bearer.Nodes != "" && bearer.Role != Agent:
		return nil, errors.New("only the role agent takes a glob of nodes")
	case globErr != nil || strings.Trim(bearer.Nodes, "abcdefghijklmnopqrstuvwxyz0123456789._-*?[]^") != "":
		return nil, errors.New("the glob must be a node's name with *, ? or [a-z] in it, such as eu-*, without quotes")
	}
	return bearer, nil
}
