package manifest

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// parse returns the documents of a file that are not empty, or those before a
// syntax error. A list at the top stands for its elements.
func parse(text []byte) (documents []*yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, err
		}
		for _, tree := range document.Content {
			if tree.Kind == yaml.SequenceNode {
				documents = append(documents, tree.Content...)
			} else if !isNull(tree) {
				documents = append(documents, tree)
			}
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
