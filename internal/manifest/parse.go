package manifest

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// parse returns the documents of a file that are not empty, or those before a
// syntax error. A list at the top stands for its elements.
func parse(text []byte) (documents []*yaml.Node, err error) {
	trees, err := parseYAML(text)
	// The YAML library refuses some JSON that common tools write: the \/ of PHP,
	// the surrogate pairs of Python, and the streams of values of jq. It also
	// folds a string at Unicode's line ends, which in JSON are only characters.
	if err != nil || bytes.ContainsAny(text, "\u0085\u2028\u2029") {
		if values, notJSON := parseJSON(text); notJSON == nil {
			trees, err = values, nil
		}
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

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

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
		// Scalars at the top need no punctuation between them, so [screen] has not counted them.
		if kind := token.Kind(); len(open) == 1 && kind == 'n' {
			continue
		} else if len(open) == 1 && kind != '{' && kind != '[' {
			return nil, errors.New("a scalar is no document")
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
