package auth

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// Tokens are the lines of a token file. They are keyed by hash, so that the time of a lookup
// reveals nothing about any token.
type Tokens map[[sha256.Size]byte]*Bearer

// Find returns the holder of a token, or nil.
func (t Tokens) Find(token []byte) *Bearer { return t[sha256.Sum256(token)] }

// Identify returns the holder of the token in an Authorization header.
func (t Tokens) Identify(header []byte) (*Bearer, error) {
	scheme, token, _ := bytes.Cut(header, []byte(" "))
	if !bytes.EqualFold(scheme, []byte("Bearer")) {
		return nil, api.Errorf(api.ErrUnauthenticated, `this member needs a token; send it as "Authorization: Bearer TOKEN", or give it to portd's commands in PORTD_TOKEN`)
	}
	if bearer := t.Find(bytes.TrimSpace(token)); bearer != nil {
		return bearer, nil
	}
	return nil, api.Errorf(api.ErrUnauthenticated, "this member does not know the token; check it against the member's --token-file")
}

// shortToken is the length below which a token gets a warning.
const shortToken = 16

// ParseTokens reads lines of TOKEN ROLE [NODE-GLOB] [name=NAME] [team=TEAM], and also returns the numbers
// of those with a short token. A word that starts with # begins a comment.
// Its errors quote nothing, as any word might be a token.
func ParseTokens(text string) (tokens Tokens, short []int, _ error) {
	tokens = Tokens{}
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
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
			return nil, nil, fmt.Errorf("line %d: %w", number, err)
		}
		key := sha256.Sum256([]byte(words[0]))
		if earlier := tokens[key]; earlier != nil && *earlier != *bearer {
			return nil, nil, fmt.Errorf("line %d: an earlier line gives its token other rights; make a token for each", number)
		}
		tokens[key] = bearer
		if len(words[0]) < shortToken {
			short = append(short, number)
		}
	}
	if len(tokens) == 0 {
		return nil, nil, errors.New("it has no token; write lines of TOKEN ROLE [NODE-GLOB]")
	}
	return tokens, short, nil
}

// hasQuotes reports whether a word opens a quotation that it or a later word closes.
// A lone quote is not one, as a generated token may have it.
func hasQuotes(words []string) bool {
	const quotes = "\"'`“”„‘’"
	opened := false
	for _, word := range words {
		opened = opened || strings.TrimLeft(word, quotes) != word
		if opened && strings.TrimRight(word, quotes) != word {
			return true
		}
	}
	return false
}

// cutActor takes name=NAME and team=TEAM off the end of a line.
func cutActor(words []string) (rest []string, actor raftfsm.Actor, _ error) {
	for ; len(words) > 2 && strings.Contains(words[len(words)-1], "="); words = words[:len(words)-1] {
		key, value, _ := strings.Cut(words[len(words)-1], "=")
		field := map[string]*string{"name": &actor.Name, "team": &actor.Team}[strings.ToLower(key)]
		if field == nil || *field != "" {
			return nil, actor, errors.New("a line may end with name=NAME and team=TEAM, each once, and without spaces around the =")
		}
		var err error
		if *field, err = api.NormalizeName(key, value); err != nil {
			return nil, actor, errors.New("a name or team has 1-253 of a-z 0-9 . _ -, and starts and ends with a letter or digit")
		}
	}
	return words, actor, nil
}

func parseLine(words []string) (*Bearer, error) {
	if hasQuotes(words) {
		return nil, errors.New("quotes would be part of the word that they enclose; write the line without quotes")
	}
	words, actor, err := cutActor(words)
	switch {
	case err != nil:
		return nil, err
	case strings.ContainsFunc(words[0], func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) }):
		return nil, errors.New("the token has a character that is not printable ASCII; is the file saved as UTF-8?")
	case len(words) < 2 || len(words) > 3:
		return nil, errors.New("write TOKEN ROLE, or TOKEN agent NODE-GLOB, and after that name=NAME or team=TEAM if it has them")
	}
	bearer := &Bearer{Role: Role(strings.ToLower(words[1])), Actor: actor}
	if len(words) == 3 {
		bearer.Nodes = strings.ToLower(words[2])
	}
	_, globErr := path.Match(bearer.Nodes, "")
	switch {
	case !slices.Contains(tokenRoles, bearer.Role):
		return nil, fmt.Errorf("the second word must be a role, one of %v", tokenRoles)
	case bearer.Nodes != "" && bearer.Role != Agent:
		return nil, errors.New("only the role agent takes a glob of nodes")
	case globErr != nil || strings.Trim(bearer.Nodes, "abcdefghijklmnopqrstuvwxyz0123456789._-*?[]^") != "":
		return nil, errors.New("the glob must be a node's name with *, ? or [a-z] in it, such as eu-*, without quotes")
	}
	return bearer, nil
}
