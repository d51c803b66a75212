package manifest

import (
	"encoding"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

func decodeScalar(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.ScalarNode {
		return api.Invalidf(path, "must be a single value, not a list or an object")
	}
	switch value := into.Addr().Interface().(type) {
	case *time.Time:
		// YAML allows a space before the time of day, and Python's library writes one.
		if value.UnmarshalText([]byte(strings.Replace(node.Value, " ", "T", 1))) != nil {
			return api.Invalidf(path, "is not valid: %.64q must be an RFC 3339 time, such as 2030-01-02T15:00:00+01:00", node.Value)
		}
		return nil
	case *api.Duration:
		if value.UnmarshalText([]byte(node.Value)) != nil {
			return api.Invalidf(path, "is not valid: %.64q must be a duration in h, m, s or ms, such as 90s or 1h30m; for a day, write 24h", node.Value)
		}
		return nil
	case encoding.TextUnmarshaler:
		if err := value.UnmarshalText([]byte(node.Value)); err != nil {
			return api.Invalidf(path, "is not valid: %v", err)
		}
		return nil
	case *api.BufferSize:
		digits, percent := strings.CutSuffix(node.Value, "%")
		size, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return api.Invalidf(path, "must be a whole number or a percentage such as 20%%, and is %.64q", node.Value)
		}
		*value = api.BufferSize{Value: size, Percent: percent}
		return nil
	case *api.TargetPort:
		if number, err := strconv.Atoi(node.Value); err == nil {
			value.Number = number
		} else {
			value.Name = node.Value
			if node.ShortTag() != "!!str" {
				return api.Invalidf(path, "must be the name of a port, or a whole number, and is %.64q", node.Value)
			}
		}
		return nil
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(node.Value)
	case reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			return api.Invalidf(path, "must be true or false, and is %.64q", node.Value)
		}
	default:
		// YAML would read 010 as 8, and cut 1.5 to 1.
		number, err := strconv.Atoi(node.Value)
		if err != nil || into.CanUint() && number < 0 {
			return api.Invalidf(path, "must be a whole number, and is %.64q", node.Value)
		}
		into.Set(reflect.ValueOf(number).Convert(into.Type()))
	}
	return nil
}
