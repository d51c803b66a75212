package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
)

// formatFlag is -o.
type formatFlag struct {
	command *cobra.Command
	format  string
}

// addFormatFlag adds -o to a command that has --json.
func addFormatFlag(command *cobra.Command) {
	command.Flags().VarP(&formatFlag{command: command}, "output", "o", "print json or yaml")
	command.MarkFlagsMutuallyExclusive("output", "json")
	completeFlag(command, "output", completeAmong([]string{"json", "yaml"}))
}

func (f *formatFlag) Set(format string) error {
	f.format = strings.ToLower(format)
	if f.format != "json" && f.format != "yaml" {
		return errors.New("write json or yaml")
	}
	return f.command.Flags().Lookup("json").Value.Set(fmt.Sprint(f.format == "json"))
}

func (f *formatFlag) String() string { return f.format }
func (*formatFlag) Type() string     { return "format" }

func isYAML(command *cobra.Command) bool {
	flag := command.Flags().Lookup("output")
	return flag != nil && flag.Value.String() == "yaml"
}

// printYAML prints a value's JSON as a YAML document. It starts with ---, so that several can be joined in one file.
func printYAML[T any](w io.Writer, value T) error {
	encoded, err := compactJSON(value)
	if err != nil {
		return err
	}
	tree, err := yamlTree(jsontext.NewDecoder(strings.NewReader(encoded)))
	if err != nil {
		return err
	}
	var document strings.Builder
	encoder := yaml.NewEncoder(&document)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(tree), encoder.Close()); err != nil {
		return err
	}
	_, err = io.WriteString(w, "---\n"+printableYAML(document.String()))
	return err
}

// yamlTree reads one JSON value, and keeps the order of its fields.
func yamlTree(in *jsontext.Decoder) (*yaml.Node, error) {
	token, err := in.ReadToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch token.Kind() {
	case '"':
		return yamlString(token.String()), nil
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: token.String()}, nil
	}
	for in.PeekKind() != '}' && in.PeekKind() != ']' {
		child, err := yamlTree(in)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = in.ReadToken()
	return node, err
}

// notText matches the plain words that the library leaves unquoted, though YAML 1.1 reads them as something other than text.
var notText = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|<<|=|[-+]?[\d_]+(:[\d.]+)+)$`)

func yamlString(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if notText.MatchString(text) || printable(text) != text {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// printableYAML escapes the characters that would control a terminal. [yamlString] has put all of those within double quotes.
func printableYAML(document string) string {
	var shown strings.Builder
	for _, r := range document {
		if r == '\n' || unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			fmt.Fprintf(&shown, `\U%08x`, r)
		}
	}
	return shown.String()
}
