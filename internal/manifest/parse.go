package manifest

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// parse returns the documents of a file that are not empty, or those before a
// syntax error. A list at the top stands for its elements.
func parse(text []byte) (documents []*yaml.Node, err error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	// YAML is not quite a superset: it lacks streams of values, and some escapes.
	trees, err := parseJSON(text)
	if err != nil {
		trees, err = parseYAML(text)
	}
	for _, tree := range trees {
		if tree.Kind == yaml.SequenceNode {
			documents = append(documents, tree.Content...)
		} else if !isNull(tree) {
			documents = append(documents, tree)
		}
	}
	return documents, err
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func parseYAML(text []byte) (trees []*yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return trees, nil
		} else if err != nil {
			return trees, err
		}
		trees = append(trees, document.Content...)
	}
}

// parseJSON returns the trees that YAML would make of a stream of JSON values.
func parseJSON(text []byte) ([]*yaml.Node, error) {
	// Repeated names are refused later, along with YAML's.
	decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true))
	open := []*yaml.Node{{}}
	line, counted := 1, int64(0)
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) && len(open) == 1 {
			return open[0].Content, nil
		} else if err != nil {
			return nil, err
		}
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()

		parent, node := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token.Kind() {
		case '}', ']':
			open = open[:len(open)-1]
			continue
		case '{':
			node.Kind, open = yaml.MappingNode, append(open, node)
		case '[':
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case '"':
			node.Tag, node.Value = "!!str", token.String()
		default:
			node.Value = token.String()
		}
		parent.Content = append(parent.Content, node)
	}
}

// Limits on a document with its aliases expanded.
const (
	maxDepth  = 64
	maxValues = 2 << 20
)

// checkExpansion refuses a document that would never finish decoding. A policy
// may hold policies, so an alias can lead back to itself, or multiply at each level.
func checkExpansion(document *yaml.Node) error {
	values := 0
	var visit func(node *yaml.Node, depth int) error
	visit = func(node *yaml.Node, depth int) error {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		if values++; values > maxValues {
			return api.Invalidf("the document", "has more than %d values, with its aliases expanded", maxValues)
		} else if depth > maxDepth {
			return api.Invalidf("the document", "is nested too deeply, or has an alias within its own anchor")
		}
		for _, child := range node.Content {
			if err := visit(child, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return visit(document, 0)
}
