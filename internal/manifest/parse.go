package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// parse returns the documents of a file that are not empty, or those before a
// syntax error. A list at the top stands for its elements.
func parse(text []byte) (documents []*yaml.Node, err error) {
	// Files that were joined with cat each bring their byte order mark.
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\n\uFEFF"), []byte("\n"))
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

// separatorsIn estimates the values of a file, as to parse millions takes gigabytes.
func separatorsIn(text []byte) (count int) {
	for _, separator := range []string{"\n", ",", "[", "{", "- "} {
		count += bytes.Count(text, []byte(separator))
	}
	return count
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

// expansion measures a file with its aliases expanded.
type expansion struct{ values, bytes int }

// add refuses a document that would never finish decoding. A policy may hold
// policies, so an alias can lead back to itself, or multiply at each level.
func (e *expansion) add(node *yaml.Node, depth int) error {
	node = resolve(node)
	switch e.values, e.bytes = e.values+1, e.bytes+len(node.Value); {
	case depth > MaxDepth:
		return fmt.Errorf("the document is nested too deeply, past %d levels, or has an alias within its own anchor", MaxDepth)
	case e.values > MaxValues:
		return fmt.Errorf("the file is over the limit of %d values, with its aliases expanded", MaxValues)
	case e.bytes > MaxBytes:
		return fmt.Errorf("the file is over the limit of %d MiB, with its aliases expanded", MaxBytes>>20)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
